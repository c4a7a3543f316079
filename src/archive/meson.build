core_sources += files(
  'archive.c',
  'container.c',
  'contents.c',
  'fields.c',
  'listings.c',
  'names.c',
  'samples.c',
)
