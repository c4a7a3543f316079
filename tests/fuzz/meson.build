# Each name is a libFuzzer target, built from fuzz-NAME.c and these by tests/fuzz/run.
fuzz_targets = {
  'agent-replies': ['../unit/fake-agent.c'],
  'agent-requests': agent_server_sources,
  'archive': ['../unit/archive-file.c'],
  'elf': [],
  'guest-binary': [],
  'guest-pe': ['../unit/fake-pe.c'],
  'guest-processes': ['../unit/fake-process.c'],
  'guest-ram': ['../unit/fake-kernel.c'],
  'guest-unwinder': ['../unit/fake-kernel.c'],
  'jit-map': [],
  'kallsyms': [],
  'orc': [],
  'packet': [],
  'perf-data': ['../unit/perf-file.c'],
  'profile': [],
  'program-walk': ['../unit/fake-program.c'],
  'qemu-args': ['../../host/qemu/disk-settings.c', '../../host/qemu/nics.c', '../../host/qemu/qemu-args.c', '../../host/qemu/xml.c'],
  'qemu-ga-replies': [],
  'reader-messages': [],
  'unwinder-answers': ['../../host/unwinder/answers.c'],
  'user-unwinder': [],
}

foreach name, sources : fuzz_targets
  executable(
    'fuzz-' + name,
    ['fuzz-@0@.c'.format(name), 'fuzz.c', sources],
    c_args: '-DSAMPLES="@0@/../unit/data/"'.format(meson.current_source_dir()),
    dependencies: [reader_dep, dependency('libxml-2.0', include_type: 'system')],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
