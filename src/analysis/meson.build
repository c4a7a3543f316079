core_sources += files(
  'activity.c',
  'budget.c',
  'call-tree.c',
  'diff.c',
  'disks.c',
  'exits.c',
  'functions.c',
  'health.c',
  'hotspots.c',
  'metrics.c',
  'selection.c',
  'waits.c',
)

subdir('findings')
