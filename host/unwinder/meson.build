host_sources += files(
  'answers.c',
  'binary.c',
  'handover.c',
  'jit-file.c',
  'mappings.c',
  'program.c',
  'stack-pages.c',
  'stack-rereads.c',
  'unwinder.c',
  'user-stacks.c',
)
