core_sources += files(
  'stack-end.c',
)
