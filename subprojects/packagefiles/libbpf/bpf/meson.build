# Programs include these as <bpf/NAME.h>.
foreach name : [
  'bpf', 'bpf_core_read', 'bpf_endian', 'bpf_helper_defs', 'bpf_helpers', 'bpf_tracing', 'btf', 'libbpf',
  'libbpf_common', 'libbpf_legacy', 'libbpf_version',
]
  configure_file(input: '../src' / name + '.h', output: '@PLAINNAME@', copy: true)
endforeach
