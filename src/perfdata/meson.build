core_sources += files(
  'record.c',
)
