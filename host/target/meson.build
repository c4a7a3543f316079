host_sources += files(
  'cgroup.c',
  'disks.c',
  'domain.c',
  'guest-links.c',
  'kernel-file.c',
  'proc.c',
  'process.c',
  'qemu-args.c',
  'threads.c',
  'vm.c',
  'xml.c',
)
