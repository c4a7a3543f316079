project('libbpf', 'c', version: '1.5.0', default_options: ['warning_level=0', 'werror=false'])

sources = []
foreach name : [
  'bpf', 'bpf_prog_linfo', 'btf', 'btf_dump', 'btf_iter', 'btf_relocate', 'elf', 'features', 'gen_loader', 'hashmap',
  'libbpf', 'libbpf_errno', 'libbpf_probes', 'linker', 'netlink', 'nlattr', 'relo_core', 'ringbuf', 'str_error',
  'strset', 'usdt', 'zip',
]
  sources += 'src' / name + '.c'
endforeach

subdir('bpf')

# A system with an old libbpf has old kernel headers too, so its users get the ones that it brings.
libbpf_dep = declare_dependency(
  link_with: static_library(
    'bpf',
    sources,
    include_directories: ['include', 'include/uapi'],
    dependencies: [dependency('libelf'), dependency('zlib')],
  ),
  include_directories: include_directories('.', 'include/uapi', is_system: true),
  variables: {'includedir': meson.current_build_dir()},
)
