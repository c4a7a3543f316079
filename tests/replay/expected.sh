# shellcheck shell=bash disable=SC2016
# What the recording NAME must show is in check_NAME. Each runs on a fresh recording in the lab, and
# on NAME.journal in the default suite. It finds the files of read_profile, and in truth.json what
# the kernel, libvirt or the guest said of the same work.

# The sum of all the vCPUs' budgets.
readonly VCPU_BUDGET='(reduce (.budget[] | select(.role == "vcpu") | to_entries[] | select(.key | endswith("_ns")))
  as $part ({}; .[$part.key] += $part.value))'

# assert_true EXPRESSION: of the report, with $truth.
assert_true() {
  assert_json report.json "$1" --argjson truth "$(<truth.json)"
}

# assert_agrees EXPRESSION TRUTH-EXPRESSION PERCENT WHAT
assert_agrees() {
  assert_near "$(jq "$1" report.json)" "$(jq "$2" truth.json)" "$3" "$4"
}

assert_budget_agrees_with_schedstat() {
  assert_true "$VCPU_BUDGET | .unaccounted_ns <= 0.02 * .wall_ns"
  assert_agrees "$VCPU_BUDGET | .running_ns" .running_ns 5 "time on a CPU"
  assert_agrees "$VCPU_BUDGET | .running_ns + .run_queue_ns" '.running_ns + .run_queue_ns' 5 "runnable time"
}

check_budget() {
  assert_budget_agrees_with_schedstat
  assert_true "$VCPU_BUDGET | .guest_kernel_ns > 0 and .kvm_ns > 0 and .idle_ns > 0"
  assert_at_least "$(weight wait.folded \
    '^CPU 0/KVM;\[idle\];\[guest\];.*;do_idle_\[g\];.*;\[exit: HLT\];.*;kvm_vcpu_block_')" 1
  assert_agrees '[.exits[].count] | add' .exits 1 exits
}

check_ports() {
  assert_true '[.exits[] | select(.reason == "IOIO") | .places[] |
    select(.access == "port" and .address == "0x3f8") | [.function, .count]] == [["io_serial_out", 3000]]'
}

# The truth is from a recording of the same load in which every exit was counted.
check_storm() {
  assert_true 'any(.gaps[]; .id == "exits-sampled") and
    (.exits[0] | .reason == "CPUID" and .places[0].count > 0.9 * .count)'
  assert_true "$VCPU_BUDGET | .unaccounted_ns <= 0.02 * .wall_ns"
  assert_agrees "$VCPU_BUDGET | .kvm_ns / .running_ns" .kvm_share 30 "KVM's share"
  assert_agrees "([.exits[].time_ns] | add) / ($VCPU_BUDGET | .kvm_ns)" 1 35 "exit time over KVM's"
}

# The vCPU has a quota of a fifth of each tenth of a second.
check_throttled() {
  assert_true "$VCPU_BUDGET | .throttled_ns > 0.6 * .wall_ns and .run_queue_ns < 0.2 * .wall_ns"
  assert_true '.findings[0].id == "cpu-throttled"'
  assert_agrees '.findings[0].evidence.throttled_periods' .throttlings 25 "the cgroup's throttlings"
}

check_hung_worker() {
  assert_at_least "$(weight wait.folded '^worker;clone3?;.*;pwrite[v64]*;.*percpu_rwsem_wait')" 1800000
  assert_equal "$(percent wait.folded '^[^;]*;\[idle\];.*;ppoll;' ';ppoll;')" 100
}

# A busy QEMU had SIGSTOP for three seconds or more, so two whole chunks lie within that.
check_stopped() {
  local second
  assert_agrees "$VCPU_BUDGET | .blocked_ns" .stopped_ns 10 "the time stopped"
  for ((second = 0; second < $(jq '.duration_ns / 1e9 | floor' report.json); second++)); do
    kvmprof report profile --format json --no-inline --time "$second,$((second + 1))"
  done | jq -s "map({ exit_ns: ([.exits[].time_ns] | add // 0), vcpu: ($VCPU_BUDGET) })" >seconds.json
  assert_json seconds.json 'all(.exit_ns <= .vcpu.running_ns) and any(.exit_ns > 0) and
    (map(select(.vcpu.blocked_ns >= 0.99e9)) | length >= 2)'
}

check_requests() {
  assert_true '.disks[0] | [.read, .write, .flush] as $ours |
    [$truth | [.rd_req, .rd_bytes], [.wr_req, .wr_bytes], [.flush_operations, 0]] as $theirs |
    $theirs == [[300, 300 * 4096], [200, 200 * 65536], [1, 0]] and
    ($ours | map([.host.count, .host.bytes])) == $theirs and
    ($ours | map([.qemu.count, .qemu.bytes])) == $theirs and
    all($ours[]; .qemu.time_ns > .host.time_ns and .host.p50_ns <= .host.p99_ns)'
}

# assert_requests_are_linked TRUTH: that tells a request's process, in jq.
assert_requests_are_linked() {
  "$SUBJECTS/list-requests" profile | jq -sc "
    def time(f): map(select(f) | .ns) | add // 0;
    { requests: length, linked: (time(.process != \"\") / time(true)),
      right: (time(.process == $1) / time(.process != \"\")) }" | tee score.json
  assert_json score.json '.requests >= 20 and .linked >= 0.9 and .right >= 0.95'
}

# assert_io_share REGEX PERCENT
assert_io_share() {
  assert_at_least "$(percent io.folded "$1" .)" "$2" "the share of I/O time under $1"
}

# Of disk-pair's two processes, one makes three times the requests of the other, in its own half.
readonly BY_OFFSET='if .offset < 4 * 1024 * 1024 then "three" else "one" end'
readonly GUEST_WRITE='\[process: three\];entry_SYSCALL_64[^ ]*;__x64_sys_pwrite64_\[g\];'
readonly LINK='__schedule_\[g\];\[inferred link\];clone3?;start_thread;'

check_synchronous_pair() {
  assert_requests_are_linked "$BY_OFFSET"
  assert_io_share "^worker;\[guest\];$GUEST_WRITE.*;$LINK.*;pwrite[v64]*;.*;ext4_file_write_iter_\[k\] " 50
  assert_true '.submitters | map({ (.process // ""): .count }) | add | .three / .one | . > 2 and . < 4.5'
  assert_true '.stacks.host.complete >= 0.98 * .stacks.host.total'
  assert_matches "$(kvmprof report profile --view io)" 'Disk vda: /.*disk.raw, format raw, aio threads'
}

check_native_aio() {
  assert_requests_are_linked "$BY_OFFSET"
  assert_io_share '^IO iothread1;\[guest\];.*\[inferred link\];.*;__x64_sys_io_submit_.*;ext4_file_write' 85
}

# The host's disk takes five writes a second, so each request lies in two chunks more often than not.
check_slow_disk() {
  assert_at_least "$(weight wait.folded \
    '^worker;clone3?;.*;pwrite[v64]*;.*;ext4_file_write_iter_\[k\];[^ ]*iomap_dio_rw.*schedule')" 3000000
  assert_true '.disks[0].write.host.p90_ns > 1e8'
  assert_agrees '.disks[0].write.host.time_ns' "$(jq '[.budget[] | select(.role == "worker") |
    .wall_ns - .idle_ns] | add' report.json)" 10 "the disk's time, against the workers' busy time"
}

check_swapping() {
  assert_true '.findings[0] | .id == "host-swapping" and .evidence.major_faults > 0 and
    .evidence.major_faults <= $truth.major_faults'
  assert_true 'all(.findings[]; .id != "guest-page-faults")'
}

# The Debian guest's two vCPUs share the host's two CPUs with four rivals.
assert_host_was_overloaded() {
  assert_budget_agrees_with_schedstat
  assert_true "$VCPU_BUDGET | .run_queue_ns > 0.5 * .running_ns"
  assert_true 'any(.findings[]; .id == "cpu-contention")'
  assert_true '.duration_ns as $all | all(.budget[]; .wall_ns <= $all)'
}

check_overloaded_pgbench() {
  assert_host_was_overloaded
  assert_true '.disks[] | select(.name == "sda") | .write.qemu.count == $truth.wr_req and
    .flush.qemu.count == $truth.flush_operations and .write.host.bytes >= $truth.wr_bytes'
  assert_true 'any(.findings[].summary; contains("sha1sum ran instead"))'
  assert_true 'any(.submitters[]; .process == "postgres" and .time_ns > 0)'
}

# Most requests end long after their stacks are taken, on another CPU.
check_overloaded_fio() {
  assert_host_was_overloaded
  assert_true '.disks[] | select(.name == "vda").write |
    .host.bytes == $truth.wr_bytes and .host.time_ns < $truth.wr_total_times'
  assert_io_share '\[process: fio\]' 50
}
