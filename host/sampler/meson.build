host_sources += files(
  'cpu-source.c',
  'drain.c',
  'host-kernel.c',
  'host-stacks.c',
  'perf-event.c',
  'recorder.c',
  'ring.c',
  'role-probe.c',
  'sampler.c',
  'session.c',
)
