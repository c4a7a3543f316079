core_sources += files(
  'activity.c',
  'call-tree.c',
  'functions.c',
  'health.c',
  'hotspots.c',
  'selection.c',
)
