# shellcheck shell=bash disable=SC2154,SC2034
# Findings on the vCPUs, memory and devices, each on a real VM that has the fault.

prepare() {
  fetch_lab
}

CLOCKSOURCE=/sys/devices/system/clocksource/clocksource0/current_clocksource
KVM_PARAMETERS=/sys/module/kvm/parameters

# assert_gone ID: from profile.after.
assert_gone() {
  kvmprof diff profile profile.after
  kvmprof diff profile profile.after --format json >diff.json
  assert_json diff.json "any(.findings[]; .id == \"$1\" and .change == \"went\")"
}

test_cpu_throttled() {
  use_guest
  load_kernel user
  throttle_vcpu 20000
  diagnose quota
  assert_json report.json 'all(.findings[]; .id != "cpu-contention")'
  assert_gone cpu-throttled
  assert_json diff.json 'any(.budget[]; .measure == "throttled" and .before > 5e8 and .after == 0) and
    .after.loss.no_cpu_ns < .before.loss.no_cpu_ns / 2'
}

crowd_vcpu() {
  pin_threads vcpupin 0 1
  for _ in 1 2 3; do
    host --background taskset -c 1 sha1sum /dev/zero >/dev/null
  done
}

test_cpu_contention() {
  use_guest
  load_kernel user
  crowd_vcpu
  diagnose contention
}

test_halt_polling() {
  use_guest
  undo_on_host "cd $KVM_PARAMETERS; echo 200000 >halt_poll_ns; echo 10000 >halt_poll_ns_grow_start
    echo 0 >halt_poll_ns_shrink"
  host "cd $KVM_PARAMETERS; echo 30000000 | tee halt_poll_ns >halt_poll_ns_grow_start
    echo 1 >halt_poll_ns_shrink"
  load_kernel dozes
  diagnose failed_polling
}

test_emulated_device() {
  use_guest
  guest --background 'yes >/dev/ttyS0' >/dev/null
  diagnose serial_port
}

test_slow_clocksource() {
  use_guest
  guest "echo acpi_pm >$CLOCKSOURCE"
  load_kernel clock
  diagnose slow_clock
  guest "$(jq -r '.findings[0].remedy | sub(".*run: "; "")' report.json)"
  record_briefly profile.after
  assert_gone slow-clocksource
}

test_exit_storm() {
  use_guest
  load_kernel cpuid
  diagnose cpuid_storm
}

throttle_disk() {
  undo_on_host 'virsh blkdeviotune vm1 vda --live --total-iops-sec 0'
  host virsh blkdeviotune vm1 vda --live --total-iops-sec 20
  write_to_disk
}

test_disk_throttled() {
  use_guest
  throttle_disk
  diagnose disk_limit
  assert_gone disk-throttled
  assert_json diff.json 'any(.disks[]; .measure == "qemu-latency" and .after < .before / 2)'
}

test_quota_and_disk_limit() {
  use_guest
  throttle_disk
  load_kernel user
  throttle_vcpu 50000
  record_briefly profile
  conclude quota_and_disk_limit
  assert_matches "$stdout" '^2\. (cpu|disk)-throttled'
}

test_contention_and_disk_limit() {
  use_guest
  throttle_disk
  load_kernel user
  crowd_vcpu
  host virsh -q blkdeviotune vm1 vda --live --total-iops-sec 5
  record_briefly profile
  conclude contention_and_disk_limit
}

test_flush_heavy() {
  use_guest
  spoil_guest
  load_kernel syncs
  # The lab's own disk flushes at once. Writes stay quick: they only reach the page cache.
  limit_host_writes 20
  diagnose flushes
  assert_lacks "$(<report.json)" unsafe
}

test_host_page_cache() {
  use_guest
  guest --background \
    'while :; do dd if=/dev/zero of=/dev/vda bs=1M count=200 oflag=direct; done' >/dev/null
  undo_on_host 'sysctl vm.dirty_ratio=20'
  host sysctl vm.dirty_bytes=1000000
  diagnose page_cache
}

test_vm_paused_by_a_full_disk() {
  use_guest
  spoil_guest
  undo_on_host "rm -f $IMAGES/filler"
  host "fallocate -l 1T $IMAGES/filler; cat /dev/zero >>$IMAGES/filler; true" 2>/dev/null
  guest --background 'sleep 2; dd if=/dev/zero of=/dev/vda bs=1M seek=200 oflag=direct' >/dev/null
  assert_eventually host 'virsh domstate vm1 | grep paused'
  record_briefly profile
  conclude full_disk
  host rm "$IMAGES/filler"
  assert_command_helps
  assert_gone vm-paused
}

test_host_swapping() {
  use_guest
  swap_guest_out
  record_briefly profile
  conclude swapping "{ major_faults: $(host "sed -n 's/^pgmajfault //p' /proc/vmstat") }"
  after_command=(sleep 20)
  assert_command_helps
}

test_guest_page_faults() {
  use_guest --memory 3072
  spoil_guest
  undo_on_host "virsh destroy vm1; echo always >$THP/enabled"
  host "echo never >$THP/enabled"
  guest --background 'sleep 3; exec kernel-load sweep' >/dev/null
  diagnose small_pages
  assert_contains "$(kvmprof report profile.after --format folded)" do_huge_pmd_anonymous_page
}

test_main_loop_bound() {
  use_guest --no-iothread
  make_images 'truncate -s 64M vdb'
  # The search for zeros costs the main loop far more than the request costs the guest.
  plug_image vdb vdb raw "cache='none' io='threads' discard='unmap' detect_zeroes='unmap'"
  load_disk /dev/vdb write size=1048576 depth=8 byte=0
  # Serial output needs QEMU's lock. Without the pauses it would cost as much as the main loop.
  guest --background 'while :; do yes | head -n 40; sleep 0.1; done >/dev/ttyS0' >/dev/null
  diagnose main_loop
}

test_slow_storage() {
  use_guest --disk-driver "cache='none' io='threads'"
  spoil_guest
  write_to_disk
  limit_host_writes 20
  diagnose slow_storage
  assert_gone slow-storage
}
