host_sources += files(
  'annotate.c',
  'diff.c',
  'list.c',
  'options.c',
  'output.c',
  'reading.c',
  'record.c',
  'report.c',
  'summary.c',
  'terminal.c',
  'top.c',
)
