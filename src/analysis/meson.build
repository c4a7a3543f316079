core_sources += files(
  'activity.c',
  'annotation.c',
  'budget.c',
  'call-tree.c',
  'diff.c',
  'disassembler.c',
  'disks.c',
  'exits.c',
  'functions.c',
  'health.c',
  'hotspots.c',
  'identities.c',
  'listing.c',
  'losses.c',
  'matcher.c',
  'metrics.c',
  'selection.c',
  'unnamed.c',
  'waits.c',
)

subdir('findings')
