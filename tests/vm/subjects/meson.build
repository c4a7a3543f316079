# Programs to profile on the host, built as distributions build QEMU: dynamic, with no frame pointers.
foreach name : ['known-chain', 'elusive-load', 'little-jit', 'storm', 'unruly-qemu']
  executable(
    name,
    name + '.c',
    c_args: ['-fomit-frame-pointer', '-fno-optimize-sibling-calls', '-fno-builtin'],
    dependencies: dependency('threads'),
    override_options: ['b_sanitize=none', 'optimization=2'],
  )
endforeach

executable('unwind-oracle', 'unwind-oracle.c', '../../unit/process.c', dependencies: host_dep)
executable('step-stacks', 'step-stacks.c', '../../unit/process.c', dependencies: host_dep)
executable('describe-code', 'describe-code.c', dependencies: core_dep)
executable('kallsyms-from-ram', 'kallsyms-from-ram.c', dependencies: [probe_dep, reader_dep])
executable('list-requests', 'list-requests.c', dependencies: host_dep)
executable('name-addresses', 'name-addresses.c', '../../unit/perf-file.c', dependencies: core_dep)
executable('make-profile', 'make-profile.c', '../../unit/profile-file.c', dependencies: core_dep)
executable('unpack-profile', 'unpack-profile.c', dependencies: core_dep)
foreach name : ['replay-samples', 'survey-image']
  executable(name, name + '.c', 'ram-image.c', dependencies: [probe_dep, reader_dep])
endforeach

find_slots_skeleton = custom_target(
  'find_slots.skel.h',
  input: 'find-slots.bpf.c',
  output: 'find_slots.skel.h',
  depfile: 'find_slots.d',
  command: make_skeleton,
)
executable('find-slots', 'find-slots.c', find_slots_skeleton, dependencies: probe_dep)
shared_module('refuse-bpf', 'refuse-bpf.c', override_options: ['b_sanitize=none'])
