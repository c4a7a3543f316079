# Debian keeps bpftool out of an ordinary user's PATH, and <asm/types.h> in a folder for each CPU.
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])
libbpf_dep = dependency('libbpf', version: '>= 1.1', fallback: ['libbpf', 'libbpf_dep'])
multiarch = host_machine.cpu_family() + '-linux-gnu'

# The command that turns NAME.bpf.c into NAME.skel.h.
make_skeleton = [
  [find_program('make-skeleton'), bpftool, '@OUTPUT@'],
  find_program('clang'),
  ['-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-Wno-unused-parameter'],
  '-Wno-missing-field-initializers',
  get_option('werror') ? '-Werror' : [],
  '-I' + meson.project_source_root(),
  ['-isystem', libbpf_dep.get_variable(pkgconfig: 'includedir', internal: 'includedir')],
  ['-idirafter', '/usr/include' / multiarch],
  ['-c', '@INPUT@'],
]

foreach name : ['counter', 'probe']
  probe_sources += custom_target(
    name + '.skel.h',
    input: name + '.bpf.c',
    output: name + '.skel.h',
    depfile: name + '.d',
    command: make_skeleton,
  )
endforeach
