# shellcheck shell=bash disable=SC2154,SC2016
# With default settings, a recording neither disturbs a VM, nor gives a wrong figure or name.

prepare() {
  fetch_lab
}

readonly MONITOR_LOG=/run/monitor.log

log_monitor() {
  undo_on_host "virt-admin daemon-log-filters ''; virt-admin daemon-log-outputs ''; rm $MONITOR_LOG"
  host "virt-admin daemon-log-outputs 1:file:$MONITOR_LOG &&
    virt-admin daemon-log-filters '2:qemu.qemu_monitor 4:*'"
}

count_questions() {
  host "grep -c 'QEMU_MONITOR_SEND_MSG.*query-blockstats\",\"id' $MONITOR_LOG || true"
}

test_monitor_is_asked_only_at_the_ends() {
  use_guest
  log_monitor
  start_recording
  guest dd if=/dev/zero of=/dev/vda bs=4k count=25 oflag=direct
  await_recording profile_has '.duration_ns > 8e9'
  finish_recording
  assert_equal "$(count_questions)" 2
  assert_json report.json '.disks[0].write | .qemu.count == 25 and .host.count == 25'
  read_profile --time 0,6
  assert_json report.json '.disks[0].write | .qemu == null and .host.count == 25'
}

test_top_asks_seldom_and_follows_the_load() {
  use_guest
  undo_on_host 'virsh blkdeviotune vm1 vda --live --total-iops-sec 0'
  host virsh blkdeviotune vm1 vda --live --total-iops-sec 40
  write_to_disk bs=16k
  log_monitor
  host kvmprof top --format json -d 2 -n 8 | jq -s 'map(.vms[0])' >top.json
  assert_at_most "$(count_questions)" 3
  assert_json top.json '.[] | .disk_requests_per_s > 28 and .disk_requests_per_s < 52 and
    .disk_latency_ns > 1e6'

  host 'kvmprof top --format json -d 2 -n 8 >snapshots & until [ -s snapshots ]; do sleep 0.2; done
    virsh -q blkdeviotune vm1 vda --live --total-iops-sec 10; wait $!'
  jq -s 'map(.vms[0].disk_requests_per_s)' snapshots | tee rates.json
  assert_json rates.json '.[0] > 28 and (.[-3:] | all(. > 6 and . < 14))'
}

# QEMU has no figures for a range, and a disk that sits at its limit is still not called healthy.
test_limit_is_found_in_a_range() {
  use_guest
  undo_on_host 'virsh blkdeviotune vm1 vda --live --total-iops-sec 0'
  host virsh blkdeviotune vm1 vda --live --total-iops-sec 20
  write_to_disk bs=4k
  record_until '.duration_ns > 8e9' host kvmprof record --domain vm1
  assert_json report.json '.findings[0] | .id == "disk-throttled" and .evidence.qemu_ns > 0'
  read_profile --time 2,7
  assert_json report.json '.findings[0] | .id == "disk-throttled" and .evidence.qemu_ns == null'
}

# Prints how often vm1's QEMU goes to sleep in 10 s. What each time costs is for tests/bench/guest-loads.
# A worker that ends would take its count with it, so they are left out.
count_sleeps() {
  host 'sleeps() {
      grep -Lx worker /proc/$(cat /run/libvirt/qemu/vm1.pid)/task/*/comm | sed s/comm$/status/ |
        xargs awk "/^voluntary_ctxt/ { n += \$2 } END { print n }"
    }
    before=$(sleeps); sleep 10; echo $(($(sleeps) - before))'
}

test_idle_vm_stays_idle() {
  local alone=0 recorded=0
  use_guest
  # The guest still has some work to do after its boot.
  sleep 12
  for _ in 1 2 3; do
    ((alone += $(count_sleeps)))
    start_recording
    ((recorded += $(count_sleeps)))
    finish_recording
  done
  echo "alone: $alone; recorded: $recorded"
  assert_at_least "$(jq -n "$recorded / $alone")" 0.7 'the ratio of wake-ups'
  assert_at_most "$(jq -n "$recorded / $alone")" 1.2 'the ratio of wake-ups'
}

count_bursts_exits() {
  jq '.exits[] | select(.reason == "CPUID").count' report.json
}

# record_burst OPTION...
record_burst() {
  start_recording "$@"
  await_recording profile_has '.duration_ns > 3e9'
  guest kernel-load burst
  sleep 3
  finish_recording
}

test_burst_of_exits_is_not_stretched() {
  local truth
  use_guest
  record_burst --max-exit-rate 0
  truth=$(count_bursts_exits)
  assert_near "$truth" 6000 3 'the burst, with every exit measured'

  record_burst --max-exit-rate 500
  assert_json report.json '.facts["measured.exits"] == "sampled"'
  assert_near "$(count_bursts_exits)" "$truth" 33 'the burst, on an idle guest'

  load_kernel ports
  record_burst --max-exit-rate 500
  assert_json report.json '.exits[0].reason == "IOIO"'
  assert_near "$(count_bursts_exits)" "$truth" 33 'the burst, within another storm'
}

test_sampled_exits_add_up_to_kvms_count() {
  local before
  use_guest
  spoil_guest
  load_kernel cpuid ports
  undo_on_host 'umount /sys/kernel/debug'
  host 'mount -t debugfs none /sys/kernel/debug; virsh -q suspend vm1'
  before=$(host cat /sys/kernel/debug/kvm/exits)
  start_recording --max-exit-rate 200
  host 'virsh -q resume vm1; sleep 8; virsh -q suspend vm1'
  finish_recording
  assert_json report.json '.facts["measured.exits"] == "sampled"'
  assert_near "$(jq '[.exits[].count] | add' report.json)" \
    $(($(host cat /sys/kernel/debug/kvm/exits) - before)) 1 'all exits'
}

test_no_rate_keeps_step_with_a_guests_load() {
  local rate
  use_guest --agent --program "$SUBJECTS/elusive-load"
  for rate in 100 250; do
    guest --background elusive-load "$rate" >/dev/null
    record_at_least 1500 5 host kvmprof record --domain vm1 -F "$rate"
    assert_near "$(percent cpu.folded ';small_part' ';(small|large)_part')" 25 25 "the part at $rate Hz"
    end_background_jobs
  done
}

test_only_costly_rivals_are_named() {
  use_guest
  load_kernel user
  undo_on_host 'virsh -q vcpupin vm1 0 r --live'
  host 'virsh -q vcpupin vm1 0 1 --live; cp /bin/dash greedy'
  host --background "taskset 2 ./greedy -c 'while :; do :; done'" >/dev/null
  host --background "taskset 2 bash -c 'printf secret-job >/proc/self/comm; while :; do read -rt 0.5 <> <(:); done'" >/dev/null
  record_until '.duration_ns > 6e9' host kvmprof record --domain vm1
  assert_json report.json '.findings[0] | .id == "cpu-contention" and (tostring | contains("greedy"))'
  "$SUBJECTS/unpack-profile" profile | strings >records
  assert_contains "$(<records)" '(other tasks)'
  assert_lacks "$(<records)" secret-job
}

# record_with_list FILE OPTION...
record_with_list() {
  record_at_least 300 3 host kvmprof record --domain vm1 --guestkallsyms "$@"
}

assert_zeroing_is_hottest() {
  assert_at_least "$(percent cpu.folded '(clear_user[a-z_]*|read_zero)_\[g\] ' '_\[g\] ')" 50
}

test_guests_list_from_before_its_reboot_is_set_aside() {
  use_closed_guest
  guest_kallsyms >stale
  until [[ -s fresh && $(grep -w _stext fresh) != $(grep -w _stext stale) ]]; do
    lab reboot vm1
    guest_kallsyms >fresh
  done
  load_kernel zero
  record_with_list stale
  assert_json report.json 'any(.gaps[]; .id == "guest-symbols-mismatch")'
  assert_zeroing_is_hottest

  # There is no agent, so nothing takes the list's place.
  record_with_list stale --guest-stacks off --guest-symbols agent
  assert_json report.json 'any(.gaps[]; .id == "guest-symbols-mismatch") and
    ([.functions[] | select(.layer == "guest-kernel").named] | unique == [false])'
  record_with_list fresh --guest-stacks off --guest-symbols agent
  assert_zeroing_is_hottest
}
