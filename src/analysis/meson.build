core_sources += files(
  'activity.c',
  'budget.c',
  'call-tree.c',
  'exits.c',
  'functions.c',
  'health.c',
  'hotspots.c',
  'selection.c',
  'waits.c',
)
