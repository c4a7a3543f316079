kvm_sources += files(
  'machine.c',
  'memory.c',
  'ram.c',
  'server.c',
  'wire.c',
)
