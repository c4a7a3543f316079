core_sources += files(
  'folded.c',
  'json-builder.c',
  'json.c',
  'layout.c',
  'report.c',
  'text-hotspots.c',
  'text-overview.c',
  'text-tree.c',
  'text.c',
)
