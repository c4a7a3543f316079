# Each name is a libFuzzer target, built from fuzz-NAME.c by tests/fuzz/run.
foreach name : ['kallsyms', 'perf-data']
  executable(
    'fuzz-' + name,
    'fuzz-@0@.c'.format(name),
    dependencies: host_dep,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
