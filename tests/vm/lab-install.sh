# shellcheck shell=bash disable=SC2154,SC2016
# Builds from git, in clean roots. They take what is committed, not the working tree.

time_limit=1800

prepare() {
  fetch_lab
  clean_root bookworm
  clean_root trixie
}

install_build_dependencies() {
  clone_into_root
  in_root root "cd /kvmprof && $(manual_command docs/building.md 'sudo apt-get update')" >/dev/null
}

test_manual_installs_from_git() {
  local setup
  setup=$(manual_command docs/building.md 'meson setup')
  use_root bookworm
  install_build_dependencies
  in_root root "cd /kvmprof && $setup --prefix /opt/kvmprof &&
    $(manual_command docs/building.md 'sudo meson install')" >/dev/null
  rm -r root/kvmprof
  assert_main_job /opt/kvmprof/bin/kvmprof
}

# The first run, which finds no such VM, spares the emulated host the build.
test_quick_start_profiles_the_vm_that_is_named() {
  local command
  command=$(manual_command README.md '\./quick-start.sh vm1')
  make_root bookworm root
  clone_into_root
  assert_status 1 in_root root "cd /kvmprof && $command --connect test:///default"
  assert_contains "$stderr" "no domain 'vm1'"
  use_guest
  write_to_disk
  assert_status 0 host "$LAB_SOURCE/enter-root" root sh -c "cd /kvmprof && $command"
  assert_matches "$stdout" "^vm1 \(pid $(domain_pid)\): "
  test -s root/kvmprof/vm1-*.html
  mv root/kvmprof/vm1-*.kvmprof profile
  read_profile
  assert_stack "\[process: dd\];${USER_FRAMES}entry_SYSCALL_64.*;vfs_write_\[g\]"
  rm -r root
}

test_debian_13_and_qemu_10() {
  use_root trixie
  install_build_dependencies
  in_root root 'apt-get -qq install qemu-system-x86 bzip2 lz4 zstd >/dev/null && cd /kvmprof &&
    meson setup -Dwerror=true build && meson install -C build' >build.log 2>&1 ||
    fail "$(grep -m40 -A6 -E 'error:|FAILED' build.log)"
  assert_lacks "$(<build.log)" 'warning:'
  assert_matches "$(in_root root kvmprof-agent --version)" '^kvmprof-agent [0-9]'
  in_root root 'meson test -C /kvmprof/build' >unit.log || fail "$(tail -n 40 unit.log)"
  assert_contains "$(in_root root qemu-system-x86_64 --version)" 'version 10.'

  # The guest's lines can't cross to the lab's host, so its load is on its command line.
  use_host
  bare_prepare "$WORK/root/guest" kvm
  printf '%s\n' 'mount -t devtmpfs dev /dev; mount -t sysfs sys /sys; xargs modprobe -a </etc/modules' \
    'echo writing; while :; do dd if=/dev/zero of=/dev/vda bs=64k count=999 oflag=direct; done' >load
  echo load | cpio --create --format newc --quiet >>root/guest/initrd.cpio
  undo_on_host 'rm /dev/shm/disk'
  host truncate --size 64M /dev/shm/disk
  host --background "$LAB_SOURCE/enter-root" root qemu-system-x86_64 -accel kvm -cpu host -m 256 \
    -nodefaults -display none -name new,debug-threads=on -pidfile /pid -serial file:/console \
    -kernel /guest/vmlinuz -initrd /guest/initrd.cpio -append "$QUICK_BOOT rdinit=/bin/sh /load" \
    -drive if=virtio,format=raw,aio=threads,file=/dev/shm/disk
  assert_eventually grep -qs writing root/console
  assert_status 0 host "$LAB_SOURCE/enter-root" root kvmprof --pid "$(<root/pid)" -F 299 -o /profile
  echo "$stdout"
  mv root/profile .
  read_profile
  assert_json report.json '.gaps == [] and (.exits | length > 0)'
  assert_whole_stacks 97 .stacks
  assert_stack "^CPU 0/KVM;\[guest\];\[process: dd\];${USER_FRAMES}entry_SYSCALL_64.*;vfs_write_\[g\]"
  assert_at_least "$(weight io.folded '\[process: dd\].*\[inferred link\];.*clone.*;pwrite')" 1
  end_background_jobs
  rm -r root
}
