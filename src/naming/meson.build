core_sources += files(
  'advice.c',
  'binary-files.c',
  'downloader.c',
  'finder.c',
  'known-code.c',
  'late-list.c',
  'module-index.c',
  'origins.c',
  'packages.c',
  'resolve.c',
)
