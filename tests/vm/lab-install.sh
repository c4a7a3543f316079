# shellcheck shell=bash disable=SC2154,SC2016
# Each way to install, into a clean root. They take what is committed, not the working tree.

time_limit=1800

prepare() {
  fetch_lab
  install_packages install
  clean_root bookworm
  clean_root trixie
}

use_root() {
  make_root "$1" root
  ready_apt root
}

# Leaves the release's tarball unpacked, in `source`.
unpack_release() {
  meson dist -C "$BUILD_DIR" --no-tests --allow-dirty >/dev/null
  mkdir source
  tar -xf "$BUILD_DIR"/meson-dist/kvmprof-*.tar.xz -C source --strip-components 1
}

build_packages() {
  unpack_release
  (cd source && dpkg-buildpackage --no-sign >../build.log 2>&1) || fail "$(tail -n 40 build.log)"
  rm -r source
}

# assert_main_job PROGRAM: it runs within the root, where no source is left, on the lab's host.
assert_main_job() {
  use_guest
  write_to_disk
  assert_status 0 host "$LAB_SOURCE/enter-root" root "$1" --domain vm1 -o /profile
  assert_contains "$stdout" 'Whole stacks: '
  test -s root/profile.html
  mv root/profile .
  read_profile
  assert_stack '\[process: dd\];entry_SYSCALL_64.*;vfs_write_\[g\]'
  assert_stack '^worker;clone.*;pwrite.*;ext4_buffered_write_iter_\[k\]'
  rm -r root
}

test_packages_from_the_tarball() {
  use_root bookworm
  build_packages
  lintian --allow-root --fail-on error ./*.changes
  cp kvmprof{,-agent}_*.deb root
  in_root root 'apt-get -qq install /*.deb >/dev/null'
  assert_equal "$(in_root root kvmprof --version)" \
    "kvmprof $(in_root root dpkg-query -Wf '${Version}' kvmprof)"
  assert_matches "$(in_root root kvmprof-agent --version)" '^kvmprof-agent [0-9]'
  ls root/usr/share/{man/man1/kvmprof.1.gz,man/man8/kvmprof-agent.8.gz} \
    root/usr/share/{bash-completion/completions/kvmprof,zsh/vendor-completions/_kvmprof} \
    root/lib/{systemd/system/kvmprof-agent.service,udev/rules.d/60-kvmprof-agent.rules}
  assert_main_job kvmprof
}

install_build_dependencies() {
  clone_into_root
  in_root root "cd /kvmprof && $(manual_command docs/getting-started.md 'sudo apt-get update')" >/dev/null
}

test_manual_installs_from_git() {
  local setup
  setup=$(manual_command docs/getting-started.md 'meson setup')
  use_root bookworm
  install_build_dependencies
  in_root root "cd /kvmprof && $setup --prefix /opt/kvmprof &&
    $(manual_command docs/getting-started.md 'sudo meson install')" >/dev/null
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
  assert_stack '\[process: dd\];entry_SYSCALL_64.*;vfs_write_\[g\]'
  rm -r root
}

agent_answers() {
  timeout 10 "$BUILD_DIR/tests/vm/workloads/agent-peer" agent.sock 2>/dev/null | grep answered
}

test_agent_starts_when_its_channel_appears() {
  local kernel qemu
  kernel=$(guest_kernel 6.1)
  use_root bookworm
  build_packages
  cp kvmprof-agent_*.deb root
  in_root root 'apt-get -qq install systemd udev kmod /*.deb >/dev/null && apt-get clean'
  initramfs_add_modules root "$kernel" virtio_pci virtio_console
  rm -r root/var/lib/apt/lists root/usr/share/{doc,locale}
  initramfs_finish root

  mkfifo monitor.in monitor.out
  qemu-system-x86_64 -nodefaults -display none -m 1024 -kernel "$kernel/vmlinuz" -initrd root.cpio \
    -append "${QUICK_BOOT/quiet/} rdinit=/lib/systemd/systemd" -serial file:console \
    -monitor pipe:monitor -device virtio-serial \
    -chardev socket,id=agent,path=agent.sock,server=on,wait=off &
  qemu=$!
  assert_eventually grep -qs 'login:' console
  assert_lacks "$(<console)" 'Symbols for kvmprof'
  echo 'device_add virtserialport,chardev=agent,name=org.kvmprof.agent.0' >monitor.in
  assert_eventually agent_answers
  assert_eventually grep -q 'Symbols for kvmprof' console
  kill "$qemu"
}

test_debian_13_and_qemu_10() {
  use_root trixie
  install_build_dependencies
  in_root root 'apt-get -qq install qemu-system-x86 >/dev/null && cd /kvmprof &&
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
  assert_json report.json '.gaps == [] and .stacks.complete >= 0.97 * .samples and (.exits | length > 0)'
  assert_stack '^CPU 0/KVM;\[guest\];\[process: dd\];entry_SYSCALL_64.*;vfs_write_\[g\]'
  assert_at_least "$(weight io.folded '\[process: dd\].*\[inferred link\];.*clone.*;pwrite')" 1
  end_background_jobs
  rm -r root
}

test_cross_build_for_aarch64() {
  use_root bookworm
  unpack_release
  mv source root
  in_root root 'dpkg --add-architecture arm64 && apt-get -qq update && cd /source &&
    apt-get -qq build-dep --host-architecture arm64 ./ && apt-get -qq install crossbuild-essential-arm64 qemu-user' >/dev/null
  in_root root 'cd /source && DEB_CFLAGS_APPEND=-Werror dpkg-buildpackage -b --host-arch arm64 --no-sign &&
    dpkg-deb --extract /kvmprof_*_arm64.deb /arm' >build.log 2>&1 ||
    fail "$(grep -m40 -A6 -E 'error:|FAILED' build.log)"

  cp "$TOP/tests/unit/data/format-1.kvmprof" root/profile
  for subcommand in 'record --pid 1' top list 'doctor --pid 1'; do
    assert_status 1 in_root root "qemu-aarch64 /arm/usr/bin/kvmprof $subcommand"
    assert_contains "$stderr" 'only on x86-64 hosts'
  done
  assert_contains "$(in_root root qemu-aarch64 /arm/usr/bin/kvmprof doctor)" 'only on x86-64 hosts'
  assert_equal "$(in_root root qemu-aarch64 /arm/usr/bin/kvmprof report /profile --format json | jq .samples)" 44
  rm -r root
}
