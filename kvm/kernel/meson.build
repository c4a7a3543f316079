kvm_sources += files(
  'block-layout.c',
  'calls.c',
  'candidate.c',
  'code-rule.c',
  'code.c',
  'image.c',
  'kernel.c',
  'layout.c',
  'module-list.c',
  'module.c',
  'search.c',
  'snapshot.c',
  'symbol-tables.c',
  'tracker.c',
  'types.c',
  'unwinder.c',
)
kvm_deps += dependency('capstone', include_type: 'system')
