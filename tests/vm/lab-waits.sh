# shellcheck shell=bash disable=SC2154,SC2016
# The time budget, the exits and the waits, against what the host's kernel says itself.

prepare() {
  fetch_lab
}

readonly TRACE=/sys/kernel/tracing

# A paused VM stands still, so counters that are read around the recording cover the same work.
test_budget_and_exits_agree_with_the_kernel() {
  local before n_exits
  use_guest
  spoil_guest
  write_to_disk
  host "virsh -q suspend vm1; echo >$TRACE/trace; echo 1 >$TRACE/events/kvm/kvm_exit/enable"
  before=$(read_schedstat)
  start_recording
  host "virsh -q resume vm1; sleep 6; virsh -q suspend vm1" >/dev/null
  finish_recording
  n_exits=$(host "echo 0 >$TRACE/events/kvm/kvm_exit/enable; cat $TRACE/per_cpu/*/stats" |
    awk '/^(entries|overrun):/ { n += $2 } END { print n }')
  conclude budget "$(gain "$before" "$(read_schedstat)") + { exits: $n_exits }"
}

test_port_writes_are_counted() {
  use_guest
  start_recording
  guest 'head -c 3000 /dev/zero | tr "\0" . >/dev/ttyS0; stty -F /dev/ttyS0 opost'
  finish_recording
  conclude ports
}

test_stopped_vm_is_blocked() {
  local qemu stopped_ns
  use_guest
  qemu=$(domain_pid)
  load_kernel cpuid
  undo_on_host "kill -CONT $qemu"
  start_recording --max-exit-rate 0
  stopped_ns=$(host "kill -STOP $qemu; from=\$(date +%s%N); sleep 3.5; echo \$((\$(date +%s%N) - from)); kill -CONT $qemu; sleep 1")
  finish_recording
  conclude stopped "{ stopped_ns: $stopped_ns }"
}

test_exit_storm_is_sampled() {
  use_guest
  spoil_guest
  load_kernel cpuid
  assert_status 0 host kvmprof record --domain vm1 --duration 4 --max-exit-rate 0 -o profile
  read_profile
  assert_json report.json '.facts["measured.exits"] == "counted"'
  mv report.json counted.json

  start_recording --max-exit-rate $(($(jq '[.exits[].count] | add' counted.json) / 4 / 4))
  await_recording profile_has '.duration_ns > 9e9'
  finish_recording
  conclude storm "$(jq "$VCPU_BUDGET | { kvm_share: (.kvm_ns / .running_ns) }" counted.json)"
}

test_throttling_is_told_from_contention() {
  use_guest
  load_kernel user
  undo_on_host 'virsh schedinfo vm1 --live --set vcpu_quota=-1'
  host virsh -q schedinfo vm1 --live --set vcpu_quota=20000 >/dev/null
  assert_status 0 host kvmprof --domain vm1 --duration 4 --guest-stacks off -o profile --journal journal
  conclude throttled '{ throttlings: 40 }'
}

# Prints the first vCPU's time on a CPU and waiting for one, and how long its cgroup was throttled.
read_vcpu_counters() {
  local throttled_us
  throttled_us=$(host "sed -n 's/^throttled_usec //p' /sys/fs/cgroup\$(cut -d: -f3 /proc/$(vcpu_tid)/cgroup)/cpu.stat")
  read_schedstat | jq -c ".throttled_ns = $throttled_us * 1000"
}

# The guest runs one process under a quota, and then another beside a busy task of the host's.
test_time_without_a_cpu_has_stacks() {
  local before crowded
  use_guest
  spoil_guest
  guest --background kernel-load zero capped >/dev/null
  host "virsh -q 'vcpupin vm1 0 1; suspend vm1'" >/dev/null
  before=$(read_vcpu_counters)
  start_recording
  host virsh -q resume vm1 >/dev/null
  await_recording has_stack '\[process: capped\];.*;read_zero_'
  host 'virsh schedinfo vm1 --live --set vcpu_quota=30000; sleep 5; virsh schedinfo vm1 --live --set vcpu_quota=-1' >/dev/null
  guest killall capped
  guest --background kernel-load user crowded >/dev/null
  await_recording has_stack '\[process: crowded\];.*;load_user_'
  crowded=$(read_schedstat)
  host 'taskset -c 1 timeout 6 sha1sum /dev/zero; true'
  crowded=$(gain "$crowded" "$(read_schedstat)")
  guest 'killall crowded; sleep 1'
  host virsh -q suspend vm1 >/dev/null
  finish_recording
  conclude queue "$(gain "$before" "$(read_vcpu_counters)") + { crowded_ns: $crowded.run_queue_ns }"
}

# The image's file system is frozen before the recording begins.
test_hung_worker_has_a_stack() {
  local folder
  use_guest
  write_to_disk
  folder=$(host "stat -c %m \$(virsh -q domblklist vm1 | awk '{ print \$2 }')")
  undo_on_host "fsfreeze -u $folder"
  host "fsfreeze -f $folder && sleep 2 &&
    kvmprof --domain vm1 --duration 2 --guest-stacks off -o profile --journal journal" >summary
  assert_contains "$(<summary)" '1. disk-hung: A write to disk vda'
  conclude hung_worker
}
