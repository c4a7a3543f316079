# shellcheck shell=bash
# The Intel lab offers tests the same as the AMD one.

slow=yes
time_limit=1800

test_guest_runs_under_kvm_intel_with_ept() {
  use_host --vendor intel
  use_guest
  assert_equal "$(host cat /sys/module/kvm_intel/parameters/ept)" Y
  assert_contains "$(guest dmesg)" 'Hypervisor detected: KVM'
  assert_equal "$(host stat -c %U "/proc/$(domain_pid)")" libvirt-qemu "QEMU's user"
}

test_files_cross_both_ways() {
  use_host --vendor intel
  head -c 1000000 /dev/urandom >sent
  host cp sent received
  cmp sent received || fail "bytes changed on the way"
}
