core_sources += files(
  'file.c',
  'header.c',
  'import.c',
  'kernel-symbols.c',
  'kernel.c',
  'record.c',
  'sorter.c',
  'stream.c',
  'summary.c',
  'tasks.c',
)
