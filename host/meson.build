host_sources = []
host_deps = [
  probe_dep,
  # The library itself is loaded at run time, if the host has it.
  dependency('libvirt', static: false).partial_dependency(compile_args: true),
  dependency('libxml-2.0', include_type: 'system'),
  dependency('ncursesw'),
]

subdir('cli')
subdir('doctor')
subdir('collect')
subdir('qemu')
subdir('self-test')
subdir('top')
subdir('unwinder')

host_lib = static_library('host', host_sources, dependencies: host_deps)
host_dep = declare_dependency(link_with: host_lib, dependencies: host_deps)

kvmprof = executable('kvmprof', 'cli/main.c', dependencies: [host_dep, tarball_dep], install: true)
kvmprof_reader = executable(
  'kvmprof-reader',
  reader_main,
  dependencies: [reader_dep, tarball_dep],
  install: true,
  install_dir: helpers_dir,
)
