# What the agent needs, to name the code of a guest's programs.
elf_sources = files(
  'alias.c',
  'build-id.c',
  'elf-copy.c',
  'elf-file.c',
  'elf-plt.c',
  'elf-symbols.c',
  'elf-unwind-index.c',
)

core_sources += elf_sources + files(
  'arm64-image.c',
  'demangle.c',
  'dwarf-sections.c',
  'jit-map.c',
  'kallsyms-text.c',
  'kallsyms.c',
  'kernel-names.c',
  'module-layout.c',
  'source-map.c',
  'split-files.c',
  'split-unit.c',
  'symbol-tables.c',
  'vmlinux.c',
  'vmlinuz.c',
)
