core_sources += files(
  'chunk.c',
  'cut-reason.c',
  'excerpt.c',
  'frame.c',
  'histogram.c',
  'load.c',
  'profile.c',
  'roles.c',
  'stack-table.c',
  'tail.c',
  'thread.c',
  'writer.c',
)
