foreach name : ['cpu', 'disks', 'files', 'queues', 'schedule', 'submitters', 'timers', 'vhost']
  host_sources += custom_target(
    name + '.skel.h',
    input: name + '.bpf.c',
    output: name + '.skel.h',
    depfile: name + '.d',
    command: make_skeleton,
  )
endforeach
