core_sources += files(
  'advice.c',
  'downloader.c',
  'finder.c',
  'image.c',
  'late-list.c',
  'module-index.c',
  'packages.c',
  'resolve.c',
  'sources.c',
)
