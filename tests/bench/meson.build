executable(
  'many-stacks',
  'many-stacks.c',
  c_args: ['-fomit-frame-pointer', '-fno-optimize-sibling-calls'],
  dependencies: dependency('threads'),
  override_options: ['b_sanitize=none', 'optimization=2'],
)
executable('unwind-speed', 'unwind-speed.c', '../unit/process.c', dependencies: host_dep)
executable('make-long-profile', 'make-long-profile.c', '../unit/long-profile.c', dependencies: core_dep)
executable(
  'timing-reader',
  'timing-reader.c',
  link_args: ['-Wl,--wrap=kp_stacker_build', '-Wl,--wrap=kp_kernel_update'],
  dependencies: noting_reader_dep,
)
executable(
  'sample-reader',
  'sample-reader.c',
  link_args: '-Wl,--wrap=kp_stacker_build',
  dependencies: noting_reader_dep,
)
executable('packet-look', 'packet-look.c', dependencies: host_dep)
