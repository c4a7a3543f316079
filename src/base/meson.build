base_sources = files(
  'cpu-set.c',
  'cursor.c',
  'decompress.c',
  'encode.c',
  'error.c',
  'figure.c',
  'file.c',
  'io.c',
  'maps.c',
  'process-root.c',
  'spool.c',
  'text.c',
)
core_sources += base_sources + files('compress.c', 'errands.c', 'file-kind.c', 'json-input.c', 'library.c', 'numbering.c', 'unicode.c')
