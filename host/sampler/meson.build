host_sources += files(
  'bpf-map.c',
  'budgets.c',
  'cpu-source.c',
  'disk-hooks.c',
  'disk-source.c',
  'qemu-disks.c',
  'requests.c',
  'drain.c',
  'exits.c',
  'host-kernel.c',
  'host-stacks.c',
  'perf-event.c',
  'recorder.c',
  'ring.c',
  'role-probe.c',
  'sampler.c',
  'schedule-source.c',
  'session.c',
  'waits.c',
)

subdir('bpf')
