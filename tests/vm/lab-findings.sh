# shellcheck shell=bash
# Each finding, on a real VM that has the fault; and none on those that are well.

prepare() {
  fetch_lab
}

CLOCKSOURCE=/sys/devices/system/clocksource/clocksource0/current_clocksource
HALT_POLL=/sys/module/kvm/parameters/halt_poll_ns
THP=/sys/kernel/mm/transparent_hugepage/enabled

# record NAME: saves the profile NAME with its report NAME.json, and leaves the summary in $stdout.
record() {
  assert_status 0 host kvmprof --domain vm1 --duration 6s -o "$1" --journal journal
  echo "$stdout"
  kvmprof report "$1" --format json >"$1.json"
}

# assert_first ID [REGEX]: the summary opens with that finding, and its JSON matches the REGEX.
assert_first() {
  record before
  assert_equal "$(jq -r '.findings[0].id' before.json)" "$1" "the first finding"
  assert_matches "$(head -n 4 <<<"$stdout")" "^1\. $1: "
  assert_at_most "$(wc -l <<<"$stdout")" 23 "the summary's height"
  assert_matches "$(jq -c '.findings[0]' before.json)" "${2:-.}"
  assert_json before.json '.findings[0] | (.evidence | length > 0 and all(type == "number")) and
    (.remedy | length > 0) and (.trade_off | length > 0)'
}

assert_gone() {
  record after
  kvmprof diff before after
  kvmprof diff before after --format json >diff.json
  assert_json diff.json "any(.findings[]; .id == \"$1\" and .change == \"went\")"
}

# Runs the command that the summary printed.
assert_remedy_works() {
  host "$(grep -m1 -E '^    (virsh|echo) ' <<<"$stdout")"
  assert_gone "$1"
}

assert_healthy() {
  record profile
  assert_json profile.json '.verdict == "healthy" and .findings == []'
  assert_contains "$stdout" 'Nothing stands out.'
  assert_contains "$stdout" 'Share of each'
}

test_idle_guest_is_healthy() {
  use_guest
  assert_healthy
}

test_occasional_writer_is_healthy() {
  use_guest
  guest --background 'while :; do head -c 4096 /dev/zero; usleep 60000; done |
    dd of=/dev/vda bs=4k iflag=fullblock oflag=direct' >/dev/null
  assert_healthy
  assert_json profile.json '.disks[0].write.host.count > 0'
}

test_steady_writer_is_healthy() {
  use_guest
  write_to_disk
  assert_healthy
  assert_json profile.json '.disks[0].write.host.count > 0'
}

test_guest_busy() {
  use_guest
  guest --background dd if=/dev/zero of=/dev/null bs=1M >/dev/null
  assert_first guest-busy 'most of all dd, in .*read_zero_\[g\]'
}

throttle_vcpu() {
  undo_on_host 'virsh schedinfo vm1 --live --set vcpu_quota=-1'
  host virsh schedinfo vm1 --live --set vcpu_quota="$1" >/dev/null
}

test_cpu_throttled() {
  use_guest
  load_kernel user
  throttle_vcpu 20000
  assert_first cpu-throttled '<vcpu_quota>'
  assert_json before.json 'all(.findings[]; .id != "cpu-contention")'
  assert_remedy_works cpu-throttled
  assert_json diff.json 'any(.budget[]; .measure == "throttled" and .before > 5e8 and .after == 0)'
}

test_cpu_contention() {
  use_guest
  load_kernel user
  undo_on_host 'virsh vcpupin vm1 0 0-1 --live'
  host virsh vcpupin vm1 0 1 --live >/dev/null
  for _ in 1 2 3; do
    host --background taskset -c 1 sha1sum /dev/zero >/dev/null
  done
  assert_first cpu-contention 'sha1sum ran instead.*pinned to CPU 1,'
  host "$(jq -r '.findings[0].command' before.json)"
  assert_matches "$(host virsh vcpupin vm1)" '0 +0-1'
}

test_halt_polling() {
  use_guest
  undo_on_host "echo 200000 >$HALT_POLL"
  host "echo 10000000 >$HALT_POLL"
  load_kernel naps
  assert_first halt-polling 'kvm_vcpu_halt.*now 10,000,000'
  assert_remedy_works halt-polling
}

test_emulated_device() {
  use_guest
  guest --background 'yes >/dev/ttyS0' >/dev/null
  assert_first emulated-device 'serial port'
}

test_slow_clocksource() {
  use_guest
  guest "echo acpi_pm >$CLOCKSOURCE"
  load_kernel clock
  assert_first slow-clocksource 'ACPI timer.*acpi_pm_read'
  guest "$(jq -r '.findings[0].remedy | sub(".*run: "; "")' before.json)"
  assert_gone slow-clocksource
}

test_exit_storm() {
  use_guest
  load_kernel cpuid
  assert_first exit-storm 'of CPUID.*\[exit: CPUID\]'
}

throttle_disk() {
  undo_on_host 'virsh blkdeviotune vm1 vda --live --total-iops-sec 0'
  host virsh blkdeviotune vm1 vda --live --total-iops-sec 20
  write_to_disk
}

test_disk_throttled() {
  use_guest
  throttle_disk
  assert_first disk-throttled 'total_iops_sec=20'
  assert_remedy_works disk-throttled
  assert_json diff.json 'any(.disks[]; .measure == "qemu-latency" and .after < .before / 2)'
}

test_two_faults_at_once() {
  use_guest
  throttle_disk
  load_kernel user
  throttle_vcpu 50000
  record profile
  assert_json profile.json '[.findings[].id] | sort == ["cpu-throttled", "disk-throttled"]'
  assert_matches "$stdout" '^2\. (cpu|disk)-throttled'
}

test_flush_heavy() {
  use_guest
  spoil_guest
  load_kernel syncs
  # The lab's own disk flushes at once. Writes stay quick: they only reach the page cache.
  limit_host_writes 20
  assert_first flush-heavy 'fdatasync'
  assert_lacks "$(<before.json)" unsafe
}

test_host_page_cache() {
  use_guest
  guest --background \
    'while :; do dd if=/dev/zero of=/dev/vda bs=1M count=200 oflag=direct; done' >/dev/null
  undo_on_host 'sysctl vm.dirty_ratio=20'
  host sysctl vm.dirty_bytes=1000000
  assert_first host-page-cache "cache='none'.*can be slower"
}

test_vm_paused_by_a_full_disk() {
  use_guest
  spoil_guest
  undo_on_host "rm -f $IMAGES/filler"
  host "fallocate -l 1T $IMAGES/filler; cat /dev/zero >>$IMAGES/filler; true" 2>/dev/null
  guest --background 'sleep 2; dd if=/dev/zero of=/dev/vda bs=1M seek=200 oflag=direct' >/dev/null
  assert_eventually host 'virsh domstate vm1 | grep paused'
  assert_first vm-paused 'vda: no space.*Free space'
  host rm "$IMAGES/filler"
  assert_remedy_works vm-paused
}

test_host_swapping() {
  use_guest
  spoil_guest
  undo_on_host "virsh destroy vm1; swapoff $IMAGES/swap; rm $IMAGES/swap"
  host "fallocate -l 512M $IMAGES/swap && chmod 600 $IMAGES/swap && mkswap -q $IMAGES/swap &&
    swapon $IMAGES/swap"
  load_kernel sweep
  host virsh memtune vm1 --live --hard-limit 120M
  assert_first host-swapping '<hard_limit>'
  cp before profile
  conclude swapping "{ major_faults: $(host "sed -n 's/^pgmajfault //p' /proc/vmstat") }"
}

test_guest_page_faults() {
  use_guest --memory 3072
  spoil_guest
  undo_on_host "virsh destroy vm1; echo always >$THP"
  host "echo never >$THP"
  guest --background 'sleep 3; exec kernel-load sweep' >/dev/null
  assert_first guest-page-faults 'exit: NPF.*huge pages are off'
}

test_main_loop_bound() {
  use_guest --no-iothread
  for _ in 1 2 3 4 5 6 7 8; do
    write_to_disk bs=4k
  done
  # Serial output needs QEMU's lock. Without the pauses it would cost as much as the main loop.
  guest --background 'while :; do yes | head -n 40; sleep 0.1; done >/dev/ttyS0' >/dev/null
  assert_first main-loop-bound "iothread='1'"
}

test_slow_storage() {
  use_guest --disk-driver "cache='none' io='threads'"
  write_to_disk
  limit_host_writes 20
  assert_first slow-storage 'iomap_dio_rw.*wiops=20'
  assert_remedy_works slow-storage
}
