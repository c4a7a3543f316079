# Some tests make so many allocations that tracing each in full, for LeakSanitizer, would take minutes.
quick_traces = {'ASAN_OPTIONS': 'fast_unwind_on_malloc=1'}
source_folder = {'G_TEST_SRCDIR': meson.current_source_dir()}

# Each name is a GLib test program, built from test-NAME.c.
core_tests = [
  'allowance',
  'cpu-set',
  'cursor',
  'decompress',
  'demangle',
  'hostile-frames',
  'jit-map',
  'json-input',
  'kallsyms',
  'kernel-walk',
  'orc',
  'region-map',
  'split-unit',
  'text',
  'unprivileged',
]

foreach name : core_tests
  test(name, executable('test-' + name, 'test-@0@.c'.format(name), dependencies: core_dep), protocol: 'tap', timeout: 300, env: name == 'allowance' ? quick_traces : {})
endforeach

# Likewise, with what each needs beyond its own file.
kvm_tests = {
  'agent': ['fake-agent.c', agent_server_sources],
  'agent-names': ['fake-agent.c', 'fake-kernel.c'],
  'binary': ['paged-file.c'],
  'binary-names': [],
  'binary-rules': ['paged-file.c'],
  'confinement': [],
  'guest': ['guest-fixture.c'],
  'guest-agents': ['fake-agent.c', 'guest-fixture.c'],
  'guest-disks': ['script.c'],
  'guest-processes': ['fake-process.c'],
  'guest-tasks': [],
  'guest-waits': ['script.c'],
  'hostile-files': ['perf-file.c'],
  'hostile-kernel': ['fake-kernel.c'],
  'hostile-reader': [],
  'net-owners': [],
  'other-guests': ['fake-pe.c'],
  'program-rules': ['paged-file.c'],
  'program-walk': ['fake-program.c'],
  'reader': ['fake-kernel.c'],
  'tiny-guest': [tiny_firmware],
}

foreach name, sources : kvm_tests
  program = executable(
    'test-' + name,
    ['test-@0@.c'.format(name), sources],
    c_args: '-DREADER_PATH="@0@"'.format(kvmprof_reader.full_path()),
    link_depends: kvmprof_reader,
    dependencies: [probe_dep, reader_dep, dependency('liblzma')],
  )
  env = name in ['binary', 'guest-disks', 'guest-processes', 'guest-tasks', 'guest-waits', 'hostile-files', 'other-guests', 'program-rules'] ? quick_traces : {}
  test(name, program, protocol: 'tap', timeout: 300, env: env)
endforeach

host_tests = {
  'diff': ['profile-file.c'],
  'disk-settings': [],
  'findings': ['profile-file.c'],
  'held-ticks': [],
  'hostile-shapes': ['profile-file.c'],
  'length': ['long-profile.c', 'profile-file.c'],
  'net': ['script.c'],
  'perf-data': ['perf-file.c'],
  'perf-events': ['perf-file.c'],
  'perf-options': ['perf-file.c'],
  'platforms': ['profile-file.c'],
  'processes': ['profile-file.c'],
  'profile': ['profile-file.c'],
  'report': ['profile-file.c'],
  'round-trip': ['profile-file.c'],
  'shedding': [],
  'sums': ['profile-file.c'],
  'tail': ['profile-file.c'],
  'target': [],
  'text-report': ['profile-file.c'],
  'unwinder': [],
  'user-unwinder': ['process.c'],
}

foreach name, sources : host_tests
  program = executable('test-' + name, 'test-@0@.c'.format(name), sources, dependencies: host_dep)
  test(name, program, protocol: 'tap', timeout: 300, env: source_folder + (name in ['diff', 'length', 'net', 'platforms', 'text-report'] ? quick_traces : {}))
endforeach

program = executable('test-archive', 'test-archive.c', 'archive-file.c', dependencies: core_dep)
# Tracing each allocation of its thousands of readings in full would be slow.
test('archive', program, protocol: 'tap', timeout: 300, env: source_folder + quick_traces)

foreach name : ['recording', 'channel', 'stalls']
  program = executable('test-' + name, 'test-@0@.c'.format(name), 'script.c', dependencies: core_dep)
  # Tracing each of their millions of allocations in full would take minutes.
  test(name, program, protocol: 'tap', timeout: 300, env: quick_traces)
endforeach
