host_sources += files(
  'list.c',
  'options.c',
  'output.c',
  'record.c',
  'report.c',
  'terminal.c',
)
