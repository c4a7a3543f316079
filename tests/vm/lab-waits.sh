# shellcheck shell=bash disable=SC2154,SC2016
# The time budget, the exits and the waits, against what the host's kernel says itself.

prepare() {
  fetch_lab
}

readonly TRACE=/sys/kernel/tracing

# A paused VM stands still, so counters that are read around this cover the same work.
record_between_pauses() {
  start_recording
  host "virsh -q resume vm1; sleep $1; virsh -q suspend vm1" >/dev/null
  finish_recording
}

test_budget_and_exits_agree_with_the_kernel() {
  local tid before after
  use_guest
  spoil_guest
  write_to_disk
  tid=$(vcpu_tid)
  host "virsh -q suspend vm1; echo >$TRACE/trace; echo 1 >$TRACE/events/kvm/kvm_exit/enable"
  read -ra before < <(host cat "/proc/$tid/schedstat")
  record_between_pauses 6
  read -ra after < <(host cat "/proc/$tid/schedstat")
  host "echo 0 >$TRACE/events/kvm/kvm_exit/enable; cat $TRACE/per_cpu/*/stats" >trace.stats
  host virsh -q resume vm1

  jq '.budget[] | select(.role == "vcpu")' report.json | tee vcpu.json
  assert_json vcpu.json '.unaccounted_ns <= 0.02 * .wall_ns and
    .guest_kernel_ns > 0 and .kvm_ns > 0 and .idle_ns > 0'
  assert_at_least "$(weight wait.folded \
    '^CPU 0/KVM;\[idle\];\[guest\];.*;do_idle_\[g\];.*;\[exit: HLT\];.*;kvm_vcpu_block_')" 1
  assert_near "$(jq .running_ns vcpu.json)" $((after[0] - before[0])) 5 "time on a CPU"
  assert_near "$(jq '.running_ns + .run_queue_ns' vcpu.json)" \
    $((after[0] + after[1] - before[0] - before[1])) 5 "runnable time"
  assert_near "$(jq '[.exits[].count] | add' report.json)" \
    "$(awk '/^(entries|overrun):/ { n += $2 } END { print n }' trace.stats)" 1 "exits"
}

test_port_writes_are_counted() {
  use_guest
  start_recording
  guest 'head -c 3000 /dev/zero | tr "\0" . >/dev/ttyS0; stty -F /dev/ttyS0 opost'
  finish_recording
  assert_json report.json '[.exits[] | select(.reason == "IOIO") | .places[] |
    select(.access == "port" and .address == "0x3f8") | [.function, .count]] ==
    [["io_serial_out", 3000]]'
}

test_exit_storm_is_sampled() {
  local share='.budget[] | select(.role == "vcpu") | .kvm_ns / .running_ns'
  use_guest
  spoil_guest
  load_kernel cpuid
  assert_status 0 host kvmprof record --domain vm1 --duration 4 -o profile
  read_profile
  assert_json report.json '.facts["measured.exits"] == "counted"'
  mv report.json counted.json

  start_recording --max-exit-rate $(($(jq '[.exits[].count] | add' counted.json) / 4 / 4))
  await_recording profile_has '.duration_ns > 9e9'
  host /usr/sbin/bpftool perf >attached
  finish_recording
  assert_matches "$(grep kvm_exit attached | xargs)" '^pid [0-9]+ fd [0-9]+: prog_id [0-9]+ raw_tracepoint kvm_exit$'
  assert_json report.json 'any(.gaps[]; .id == "exits-sampled") and (.exits[0] |
    .reason == "CPUID" and .places[0].count > 0.9 * .count)'
  assert_json report.json '.budget[] | select(.role == "vcpu") | .unaccounted_ns <= 0.02 * .wall_ns'
  assert_near "$(jq "$share" report.json)" "$(jq "$share" counted.json)" 30 "KVM's share"
  assert_near "$(jq '([.exits[].time_ns] | add) / (.budget[] | select(.role == "vcpu").kvm_ns)' \
    report.json)" 1 35 "exit time over KVM's"
}

test_throttling_is_told_from_contention() {
  use_guest
  load_kernel user
  host virsh -q schedinfo vm1 --live --set vcpu_quota=20000 >/dev/null
  assert_status 0 host kvmprof --domain vm1 --duration 4 --guest-stacks off -o profile
  host virsh -q schedinfo vm1 --live --set vcpu_quota=-1 >/dev/null
  read_profile
  assert_json report.json '.budget[] | select(.role == "vcpu") |
    .throttled_ns > 0.6 * .wall_ns and .run_queue_ns < 0.2 * .wall_ns'
}

# The image's file system is frozen before the recording begins.
test_hung_worker_has_a_stack() {
  local folder
  use_guest
  write_to_disk
  folder=$(host "stat -c %m \$(virsh -q domblklist vm1 | awk '{ print \$2 }')")
  undo_on_host "fsfreeze -u $folder"
  host "fsfreeze -f $folder && sleep 2 && kvmprof --domain vm1 --duration 2 --guest-stacks off -o profile" >summary
  read_profile
  assert_at_least "$(weight wait.folded '^worker;clone3?;.*;pwrite[v64]*;.*percpu_rwsem_wait')" 1800000
  assert_contains "$(<summary)" 'Blocked most: worker'
  assert_equal "$(percent wait.folded '^[^;]*;\[idle\];.*;ppoll;' ';ppoll;')" 100
}
