core_sources += files(
  'build-id.c',
  'file-kind.c',
  'kallsyms-text.c',
  'kallsyms.c',
  'kernel-names.c',
)
