core_sources += files(
  'events.c',
  'file.c',
  'header.c',
  'import.c',
  'kernel-symbols.c',
  'kernel.c',
  'record.c',
  'replacements.c',
  'sorter.c',
  'stream.c',
  'summary.c',
  'tasks.c',
)
