core_sources += files(
  'build-id.c',
  'elf-file.c',
  'elf-symbols.c',
  'file-kind.c',
  'kallsyms-text.c',
  'kallsyms.c',
  'kernel-names.c',
)
