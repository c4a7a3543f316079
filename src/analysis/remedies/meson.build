core_sources += files(
  'kubevirt.c',
  'libvirt.c',
  'openstack.c',
  'proxmox.c',
  'qemu.c',
)
