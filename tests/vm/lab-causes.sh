# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# Faults in how a VM is placed on its host, and remedies that must leave the rest of that host alone.

prepare() {
  fetch_lab
}

test_vcpu_and_iothread_pinned_together() {
  use_guest
  load_kernel user
  load_disk /dev/vda write depth=8
  pin_threads vcpupin 0 1
  pin_threads iothreadpin 1 1
  diagnose shared_pinning
}

test_neighbour() {
  use_guest
  load_kernel user
  pin_threads vcpupin 0 1
  start_bare_qemu greedy-vm "$SPINNING" -accel kvm
  host taskset -apc 1 "$qemu" >/dev/null
  diagnose neighbour
}

test_kvmprof_itself() {
  use_guest
  load_kernel syscalls
  write_to_disk
  diagnose own_overhead -F 999
}

assert_write_limit_stays() {
  assert_matches "$(host virsh blkdeviotune vm1 vda)" '^write_iops_sec +: 500$'
}

test_limit_with_a_burst_and_a_sibling() {
  use_guest
  spoil_guest
  host virsh -q blkdeviotune vm1 vda --live --read-iops-sec 15 --read-iops-sec-max 20 \
    --read-iops-sec-max-length 2 --write-iops-sec 500 --write-iops-sec-max 600
  load_disk /dev/vda read
  after_command=(assert_write_limit_stays)
  diagnose burst_limit
}

# A live dump is a migration, and this guest keeps it from ending. Pages of zeros are sent at once,
# so that each is soon protected again.
test_dirty_logging() {
  use_guest
  guest --background memory-load 100 same >/dev/null
  undo_on_host "virsh destroy vm1; rm -f $IMAGES/dump"
  assert_eventually host "grep RssAnon /proc/$(domain_pid)/status | awk '{ exit \$2 < 200000 }'"
  host --background "while :; do virsh dump vm1 $IMAGES/dump --live; done" >/dev/null
  spoil_guest
  diagnose dirty_logging
}

test_ksm() {
  use_guest
  spoil_guest
  undo_on_host 'echo 2 >/sys/kernel/mm/ksm/run; echo 0 >/sys/kernel/mm/ksm/run'
  guest --background 'while :; do timeout 0.7 memory-load 16 same; sleep 0.3; done' >/dev/null
  host 'cd /sys/kernel/mm/ksm; echo 5000 >pages_to_scan; echo 1 >sleep_millisecs; echo 1 >run; sleep 20'
  diagnose ksm
}

test_numa_balancing() {
  use_host --append 'transparent_hugepage=never numa=fake=2 numa_balancing=enable'
  use_guest
  spoil_guest
  host 'mount -t debugfs none /sys/kernel/debug; cd /sys/kernel/debug/sched/numa_balancing
    echo 100 >scan_period_min_ms; echo 100 >scan_period_max_ms'
  guest --background memory-load 100 >/dev/null
  diagnose numa_balancing
}

test_balloon() {
  use_host
  use_guest --balloon virtio --memory 384
  spoil_guest
  host virsh -q setmem vm1 150M --live
  assert_eventually host "sleep 2; virsh dumpxml vm1 | grep '>153600</currentMemory'"
  guest --background 'exec 3</dev/vda; while :; do dd if=/dev/vda of=/dev/null bs=1M count=120; done' >/dev/null
  after_command=(sleep 15)
  diagnose balloon
}

test_balloon_that_moves() {
  use_guest --balloon virtio --memory 2048
  spoil_guest
  host virsh -q setmem vm1 150M --live
  diagnose balloon_moving
}

test_nested_hypervisor() {
  use_guest --module kvm_amd
  guest --background nested-guest exits >/dev/null
  diagnose nested_hypervisor
}

test_swapping_of_shared_memory() {
  use_guest --domain-xml "<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>"
  swap_guest_out
  diagnose swapping_memfd
}

# The lab has no Windows. This firmware reads the RTC, as Windows does without Hyper-V's timers.
test_missing_enlightenments() {
  use_host
  lab stop vm1
  start_bare_qemu windows '\xb0\x0c\xe6\x70\xe4\x71\xeb\xf8' -accel kvm -cpu host,hv-relaxed -rtc base=localtime
  target=(--pid "$qemu")
  diagnose no_enlightenments
}

test_tcg_by_choice() {
  use_host
  start_bare_qemu chosen "$SPINNING" -accel tcg
  target=(--pid "$qemu")
  diagnose tcg
}

test_tcg_by_fallback() {
  use_host
  undo_on_host 'mv /dev/kvm.hidden /dev/kvm'
  host mv /dev/kvm /dev/kvm.hidden
  start_bare_qemu fallen "$SPINNING" -accel kvm -accel tcg
  target=(--pid "$qemu")
  diagnose tcg_fallback
}

test_more_vcpus_than_cpus() {
  local vcpu
  use_host --cpus 3
  use_guest --vcpus 2
  load_kernel faults faults syscalls
  for vcpu in 0 1; do
    pin_threads vcpupin "$vcpu" 1
  done
  diagnose overcommit
}

test_isolated_cpus_are_not_offered() {
  use_host --cpus 3 --append isolcpus=2
  use_guest
  spoil_guest
  load_kernel user
  host virsh -q vcpupin vm1 0 1 --live
  host --background taskset -c 1 sha1sum /dev/zero >/dev/null
  host --background taskset -c 1 sha1sum /dev/zero >/dev/null
  diagnose isolated_cpus
}
