base_sources = files(
  'cursor.c',
  'encode.c',
  'error.c',
  'text.c',
)
core_sources += base_sources
