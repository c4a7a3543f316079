core_sources += files(
  'allowance.c',
  'counts.c',
  'cpu.c',
  'disks.c',
  'exits.c',
  'journal.c',
  'recording.c',
  'rivals.c',
  'schedule.c',
  'share.c',
  'stacks.c',
  'waits.c',
)
