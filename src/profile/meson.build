core_sources += files(
  'chunk.c',
  'frame.c',
  'histogram.c',
  'profile.c',
  'reader.c',
  'stack-table.c',
  'thread.c',
  'writer.c',
)
