# shellcheck shell=bash
# The Debian packages, in clean roots. They take what is committed, not the working tree.

time_limit=1800

prepare() {
  fetch_lab
  install_packages packaging
  clean_root bookworm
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

agent_answers() {
  timeout 10 "$BUILD_DIR/tests/vm/workloads/agent-peer" agent.sock 2>/dev/null | grep answered
}

# boot_with_agent [KERNEL-ARGUMENT...]: boots the root, and then plugs in the channel. Sets $qemu.
boot_with_agent() {
  rm -f console
  qemu-system-x86_64 -nodefaults -display none -m 1024 -kernel "$kernel/vmlinuz" -initrd root.cpio \
    -append "${QUICK_BOOT/quiet/} rdinit=/lib/systemd/systemd systemd.journald.forward_to_console=1 $*" \
    -serial file:console -monitor pipe:monitor -device virtio-serial \
    -chardev socket,id=agent,path=agent.sock,server=on,wait=off &
  qemu=$!
  assert_eventually grep -qs 'login:' console
  cp console console.before
  echo 'device_add virtserialport,chardev=agent,name=org.kvmprof.agent.0' >monitor.in
  assert_eventually grep -q 'The channel has come' console
}

end_guest() {
  kill "$qemu"
  wait "$qemu"
}

# One unit logs what an encrypted guest's kernel would. The other follows the agent, if that starts.
add_test_units() {
  printf '[Service]\nType=oneshot\nExecStart=sh -c "echo %s >/dev/kmsg"\n' \
    'Memory Encryption Features active: AMD SEV' >root/etc/systemd/system/encrypted.service
  printf '[Unit]\nAfter=kvmprof-agent.service\n[Service]\nExecStart=echo The channel has come\n' \
    >root/etc/systemd/system/channel.service
  echo 'SUBSYSTEM=="virtio-ports", ATTR{name}=="org.kvmprof.*", TAG+="systemd",' \
    'ENV{SYSTEMD_WANTS}+="channel.service"' >root/etc/udev/rules.d/99-channel.rules
}

test_channel_starts_the_agent_unless_the_guest_is_encrypted() {
  local kernel qemu
  kernel=$(guest_kernel 6.1)
  use_root bookworm
  build_packages
  cp kvmprof-agent_*.deb root
  in_root root 'apt-get -qq install systemd udev kmod /*.deb >/dev/null && apt-get clean'
  add_test_units
  initramfs_add_modules root "$kernel" virtio_pci virtio_console
  rm -r root/var/lib/apt/lists root/usr/share/{doc,locale}
  initramfs_finish root
  mkfifo monitor.in monitor.out

  boot_with_agent
  assert_lacks "$(<console.before)" 'Symbols for kvmprof'
  assert_contains "$(<console)" 'Symbols for kvmprof'
  assert_eventually agent_answers
  end_guest

  boot_with_agent systemd.wants=encrypted.service
  assert_lacks "$(<console)" 'Symbols for kvmprof'
  end_guest

  boot_with_agent systemd.wants=encrypted.service systemd.wants=kvmprof-agent.service
  assert_eventually agent_answers
  end_guest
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
