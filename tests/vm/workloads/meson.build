# Each name is a static program, built from NAME.c, that every guest of the lab has in /bin.
# So has any other executable that is built in this folder.
workloads = [
  'agent-peer',
  'disk-load',
  'disk-pair',
  'fpu-restores',
  'kernel-load',
  'memory-load',
  'nested-guest',
  'net-load',
  'own-stacks',
  'task-load',
]

foreach name : workloads
  executable(name, name + '.c', dependencies: dependency('threads'), kwargs: in_guest)
endforeach
