core_sources += files(
  'address-space.c',
  'cfi.c',
  'code-file.c',
  'dwarf-stepper.c',
  'kernel-chain.c',
  'stack-end.c',
  'user-unwinder.c',
)
