# Debian keeps bpftool out of an ordinary user's PATH, and <asm/types.h> in a folder for each CPU.
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])
libbpf_dep = dependency('libbpf', version: '>= 1.1')
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()

# Each NAME.bpf.c becomes NAME.skel.h, which embeds it as struct kp_NAME.
bpf_compile = [
  find_program('clang'),
  ['-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-Wno-unused-parameter'],
  get_option('werror') ? '-Werror' : [],
  '-I' + meson.project_source_root(),
  ['-idirafter', libbpf_dep.get_variable('includedir')],
  ['-idirafter', '/usr/include' / multiarch],
  ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
]

foreach name : ['sampler']
  compiled = custom_target(
    input: name + '.bpf.c',
    output: name + '.debug.o',
    depfile: name + '.d',
    command: bpf_compile,
  )
  # Linking leaves out the DWARF, which is most of the size.
  linked = custom_target(
    input: compiled,
    output: name + '.bpf.o',
    command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
  )
  kvm_sources += custom_target(
    input: linked,
    output: name + '.skel.h',
    command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'kp_' + name],
    capture: true,
  )
endforeach

kvm_sources += files('probe.c')
kvm_deps += libbpf_dep
