# shellcheck shell=bash disable=SC2154
# The Intel lab. Its tests share one guest, since booting it takes minutes.

prepare() {
  install_packages intel
  host_kernel 6.1
  guest_kernel 6.1
}

time_limit=1800

test_guest_runs_under_kvm_intel_with_ept() {
  use_host --vendor intel
  use_closed_guest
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

# The guest's RSP stays in the CPU, so every stack has to be searched for.
test_whole_stacks_and_exits() {
  use_host --vendor intel
  use_closed_guest
  # This host's clock counts instructions, and its files can't be watched from outside.
  host kvmprof --domain vm1 -F 999 --duration 7 -o profile 2>../messages &
  # A load that ran while kvmprof's start held the one CPU would be charged for that, and then starved.
  until grep -qs Recording ../messages; do kill -0 $! && sleep 1; done
  load_whole_kernel
  wait $!
  read_profile
  assert_json report.json '.samples >= 1500'
  assert_json report.json '.facts["guest.stacks"] == "search" and .facts["host.isa"] == "vmx" and
    any(.exits[]; .reason == "EXTERNAL_INTERRUPT" and .isa == "vmx" and .code == 1 and .count > 0)'
  assert_whole_guest_stacks 90
  assert_stack "\[process: faults\];${USER_FRAMES}asm_exc_page_fault_\[g\];.*;handle_mm_fault_\[g\]"
  assert_stack "\[process: network\];${USER_FRAMES}entry_SYSCALL_64.*;net_rx_action_\[g\]"
  assert_stack '_\[g\];\[exit: [A-Z_]*\];clone.*;kvm_cpu_exec;.*;vmx_[a-z_]*_\[k\]'
}
