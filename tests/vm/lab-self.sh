# shellcheck shell=bash
# The lab is only worth testing in while it is like a real host.

prepare() {
  fetch_lab
  guest_kernel 6.12
  host_kernel 6.12
}

test_qemu_is_confined_as_on_a_real_host() {
  local pid
  use_guest
  pid=$(domain_pid)
  assert_equal "$(host stat -c %U "/proc/$pid")" libvirt-qemu "QEMU's user"
  assert_equal "$(host "readlink /proc/1/ns/mnt /proc/$pid/ns/mnt | uniq | wc -l")" 2 \
    "the number of mount namespaces"
  assert_matches "$(host cat "/proc/$pid/cgroup")" '^0::/machine/qemu-[0-9]+-vm1\.libvirt-qemu/'
  assert_matches "$(host 'cat /sys/fs/cgroup/machine/*vm1*/cgroup.controllers')" \
    'cpuset cpu io memory'
}

test_host_has_tracefs_and_ext4_but_no_debugfs() {
  use_host
  assert_status 0 host test -d /sys/kernel/tracing/events/kvm/kvm_exit
  assert_lacks "$(host cat /proc/mounts)" debugfs
  assert_contains "$(host cat /proc/mounts)" '/var/lib/libvirt/images ext4'
}

test_guest_runs_on_real_kvm_and_stays_untainted() {
  use_guest
  assert_contains "$(guest dmesg)" 'Hypervisor detected: KVM'
  assert_contains "$(host ls -l "/proc/$(domain_pid)/fd")" anon_inode:kvm-vcpu:0
  assert_status 1 is_tainted
}

test_guest_writes_reach_the_image() {
  use_guest
  guest 'echo landed | dd of=/dev/vda conv=fsync'
  assert_equal "$(host head -c 6 /var/lib/libvirt/images/vm1/disk.raw)" landed
}

test_host_sees_a_rebuilt_program_at_once() {
  use_host
  cp /bin/true program
  assert_status 0 host ./program
  cp /bin/false program
  assert_status 1 host ./program
}

test_user_may_use_kvm_and_nothing_else() {
  use_host
  assert_status 0 host as-user test -w /dev/kvm
  assert_status 1 host as-user test -r /sys/kernel/tracing/trace
}

# See mend_fpu_race: without it, the guest or the host dies within seconds.
test_first_cpu_runs_a_guest_while_another_restores_its_fpu() {
  local boot_id
  use_guest
  spoil_guest
  boot_id=$(guest cat /proc/sys/kernel/random/boot_id)
  host virsh -q vcpupin vm1 0 0
  host "taskset -c 1 timeout 8 $BUILD_DIR/tests/vm/workloads/fpu-restores; [ \$? = 124 ]" &
  LAB_TIMEOUT=40 assert_status 143 guest 'timeout 8 cat /dev/zero >/dev/ttyS0'
  wait $!
  assert_equal "$(LAB_TIMEOUT=20 guest cat /proc/sys/kernel/random/boot_id)" "$boot_id"
}

test_guest_reboots_within_the_same_qemu() {
  local pid
  use_guest
  pid=$(domain_pid)
  guest touch /tmp/before
  lab reboot vm1
  assert_status 1 guest test -e /tmp/before
  assert_equal "$(domain_pid)" "$pid" "QEMU's process id"
}

test_options_reach_the_guest() {
  use_guest --kernel 6.12 --vcpus 2 --memory 5000 --cpu -la57 --disk-format qcow2 --net --vsock
  assert_matches "$(guest uname -r)" '^6\.12\.'
  assert_equal "$(guest nproc)" 2 "the number of vCPUs"
  assert_at_least "$(guest awk '/MemTotal/ { print $2 }' /proc/meminfo)" 4500000 "RAM in KiB"
  assert_contains "$(host cat /proc/cpuinfo)" la57
  assert_lacks "$(guest cat /proc/cpuinfo)" la57
  assert_status 0 guest ping -c 1 -W 60 10.0.0.1
  assert_contains "$(host ps -eLo comm)" "vhost-$(domain_pid)"
  assert_status 0 guest 'mke2fs /dev/vda && modprobe ext4 && mkdir /mnt && mount -t ext4 /dev/vda /mnt'
}

test_user_runs_a_session_domain() {
  use_guest --session
  assert_contains "$(host as-user virsh -c qemu:///session list)" vm1
  assert_contains "$(guest dmesg)" 'Hypervisor detected: KVM'
}

test_newer_host_can_swap() {
  use_host --kernel 6.12
  assert_matches "$(host uname -r)" '^6\.12\.'
  host 'cd /var/lib/libvirt/images && fallocate -l 64M swap && mkswap -q swap && swapon swap'
  assert_contains "$(host cat /proc/swaps)" images/swap
  use_guest
  assert_contains "$(guest dmesg)" 'Hypervisor detected: KVM'
}

test_frozen_lab_is_restarted_once() {
  assert_sample_run 0 <<'TESTS'
  test_freezes_at_first() {
    use_host
    mkdir "$LAB_DIR/froze" && kill -STOP "$(<"$LAB_DIR/host/pid")"
    LAB_TIMEOUT=20 host true
  }
TESTS
  assert_matches "$stdout" '^# The lab froze'
  assert_matches "$stdout" '^ok 1 - sample.sh:test_freezes_at_first \('
}
