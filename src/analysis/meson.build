core_sources += files(
  'activity.c',
  'budget.c',
  'call-tree.c',
  'disks.c',
  'exits.c',
  'functions.c',
  'health.c',
  'hotspots.c',
  'selection.c',
  'waits.c',
)
