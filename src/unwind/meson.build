core_sources += files(
  'address-space.c',
  'cfi.c',
  'code-file.c',
  'dwarf-stepper.c',
  'flat-stack.c',
  'full-stepper.c',
  'kernel-chain.c',
  'kernel-walk.c',
  'orc.c',
  'region-map.c',
  'stack-end.c',
  'user-unwinder.c',
)
