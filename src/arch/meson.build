arch_sources = files(
  'aarch64.c',
  'arch.c',
  'exit-meanings.c',
  'exit-reasons.c',
  'riscv64.c',
  'x86_64.c',
)
core_sources += arch_sources
