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

# The truth has the firmware's own list of its modules, and the one that was kept busy.
check_uefi() {
  assert_true '.guest_modules[0] | .name == $truth.busy and .layer == "guest-kernel"'
  assert_true '[.guest_modules[].name | values] - $truth.modules == []'
  assert_true '.guest_modules[0].samples >= 0.9 * .layers["guest-kernel"] and .layers["guest-user"] == 0'
  assert_true 'any(.exits[].places[]; .address == "0x3fd" and (.function | startswith($truth.loader + "+0x")))'
}

# assert_units REGEX N: that much of the guest's work, of 20 units, within four standard errors.
assert_units() {
  local part whole
  part=$(weight cpu.folded "$1 [0-9]+$") whole=$(weight cpu.folded '_\[[gu]\] [0-9]+$')
  assert_equal "$(jq -n "($2 / 20) as \$share | ($part / $whole - \$share | fabs) <=
    0.01 + 4 * (\$share * (1 - \$share) / $whole | sqrt)")" true "whether $part of $whole in $1 is $2 in 20"
}

# The truth has the names that tests/vm/pe's functions should get, from the linker's maps.
pe_name() {
  jq -r --arg key "$1" '.[$key] | gsub("\\+"; "\\+")' truth.json
}

# assert_pe_kernel_work ONE TWO SYSTEM: each is a regular expression for the process.
assert_pe_kernel_work() {
  local cut='\[stack cut: not-unwound\];'
  assert_units "$1$cut$(pe_name driver_work)_\[g\]" 8
  assert_units "$2${cut}kernel.exe!exported_work_\[g\]" 2
  assert_units "$2$cut$(pe_name unexported_work)_\[g\]" 2
  assert_units "$3${cut}kernel.exe!exported_leaf_\[g\]" 1
  assert_units "$3$cut$(pe_name unexported_leaf)_\[g\]" 1
  assert_true '.guest_modules[0] | .name == "burner" and .layer == "guest-kernel"'
  assert_true 'any(.findings[]; .id == "guest-busy" and (.summary | contains("in burner (kernel mode")))'
}

# assert_exits_per_round REASON FUNCTION N: each round also halts once.
assert_exits_per_round() {
  assert_true "def count(\$reason; \$function): [.exits[] | select(.reason == \$reason).places[] |
    select(.function == \$function).count] | add;
    count(\"HLT\"; \"kernel.exe!exported_halt\") as \$rounds |
    \$rounds > 10 and (count(\"$1\"; $2) / $3 - \$rounds | fabs) <= 1"
}

check_pe_system() {
  local one two system cut='\[stack cut: not-unwound\];'
  one="\[process: ($(pe_name one)|$(pe_name shadow))\];" two="\[process: $(pe_name two)\];"
  system="\[process: $(pe_name system)\];"
  assert_pe_kernel_work "$one" "$two" "$system"
  assert_units "$one${cut}one\+0x1000_\[u\]" 1
  assert_units "$one${cut}library.dll!library_work_\[u\]" 2
  assert_units "$two${cut}two\+0x1000_\[u\]" 2
  assert_units "$two${cut}old\+0x1000_\[u\]" 1
  assert_true '[.processes[].program] | sort == [null, "one", "two"]'
  assert_exits_per_round IOIO '"kernel.exe!exported_work"' 1
  assert_exits_per_round CPUID '$truth.driver_work' 2
  assert_exits_per_round CPUID '"one+0x1000"' 3
  assert_exits_per_round CPUID '"two+0x1000"' 4
}

check_pe_system_on_intel() {
  local guest='\[guest\];'
  assert_pe_kernel_work "$guest" "$guest" "$guest"
  assert_units '\(user code\)_\[u\]' 6
  assert_true '.processes == [] and any(.gaps[]; .id == "guest-spaces")'
  assert_exits_per_round CPUID '$truth.driver_work' 2
  assert_exits_per_round CPUID '"(user code)"' 7
}

# It halts for a second after each round, and its halts cause no exit.
check_pe_idle() {
  assert_true '.facts["vm.cpu-pm"] == "on" and all(.exits[]; .reason != "HLT")'
  assert_true '.layers.idle > 2 * (.layers["guest-kernel"] + .layers["guest-user"])'
  assert_equal "$(percent cpu.folded ';kernel.exe!exported_halt_\[g\];\(halted\)' '\(halted\)')" 100
  assert_true '.guest_modules[0].name == "burner" and all(.findings[]; .id != "guest-busy")'
}

# Two programs are busy, one in system calls and one in user mode.
check_no_btf() {
  local space='\[process: space-[0-9a-f-]+\];' calls user
  assert_true '.facts["guest.symbols"] == "memory" and any(.gaps[]; .id == "guest-btf")'
  assert_at_least "$(percent cpu.folded "$space.*;do_syscall_64_\[g\];.*;vfs_read_\[g\];read_zero_" ';read_zero_')" 80
  calls=$(grep -E ';read_zero_' cpu.folded | grep -oE "$space" | sort -u)
  user=$(grep -E '\(user code\)_\[u\] [0-9]+$' cpu.folded | awk '$NF > most { most = $NF; line = $0 } END { print line }')
  assert_equal "$(wc -l <<<"$calls")" 1 "the spaces that read /dev/zero"
  assert_matches "$user" "$space"
  assert_lacks "$user" "$calls"
  assert_true 'any(.exits[].places[]; .function == "native_write_msr" or .function == "native_apic_msr_eoi_write" or .function == "lapic_next_deadline")'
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

# A guest that only computes shared its CPU with the host's network, whose softirqs the kernel traced.
check_host_interrupts() {
  local for_interrupts='^CPU 0/KVM;[^[]*(\[stack cut: host-interrupt\]|.*_softirqs?_\[k\])'
  assert_true "$VCPU_BUDGET | \$truth.softirq_ns > 0.1 * .running_ns"
  assert_near "$(($(weight cpu.folded "$for_interrupts") * 1000000000 / 99))" "$(jq .softirq_ns truth.json)" 25 "softirq time"
  assert_stack '^CPU 0/KVM;\[stack cut: host-interrupt\];[a-z_]*(tcp|ip)_[a-z_0-9]*_\[k\] '
  assert_true '(.exits[] | select(.reason == "INTR").time_ns) >= 0.9 * $truth.softirq_ns'
}

# The guest made as many exits of the one kind as of the other.
check_fast_path() {
  assert_agrees '[.exits[].places[] | select(.access == "msr" and .address == "0x830").count] | add' \
    "$(jq '.exits[] | select(.reason == "CPUID").count' report.json)" 1 "interrupts sent"
}

# The vCPU has a quota of a fifth of each tenth of a second.
check_throttled() {
  assert_true "$VCPU_BUDGET | .throttled_ns > 0.6 * .wall_ns and .run_queue_ns < 0.2 * .wall_ns"
  assert_true '.findings[0].id == "cpu-throttled"'
  assert_agrees '.findings[0].evidence.throttled_periods' .throttlings 25 "the cgroup's throttlings"
}

# The guest ran `capped` under a quota, and then `crowded` beside a rival. To schedstat, a thread that
# is throttled is waiting in the run queue.
check_queue() {
  local vcpu='^CPU 0/KVM;' queued_us throttled_us
  local preempted='\[exit: [A-Z_]+\];.*;kvm_arch_vcpu_ioctl_run_\[k\];.*__schedule_\[k\]'
  kvmprof report profile --no-inline --view queue --format folded >queue.folded
  queued_us=$(weight queue.folded "$vcpu.*;\[queued\] ")
  throttled_us=$(weight queue.folded "$vcpu.*;\[throttled\] ")
  assert_near "$throttled_us" "$(jq '.throttled_ns / 1000' truth.json)" 5 "throttled stacks"
  assert_near "$((queued_us + throttled_us))" "$(jq '.run_queue_ns / 1000' truth.json)" 5 "all the vCPU's stacks"
  assert_at_least "$(percent queue.folded "\[process: capped\];.*;read_zero_\[g\];.*$preempted" "$vcpu.*;\[throttled\] ")" 70
  assert_at_least "$(weight queue.folded "\[process: crowded\];.*;load_user_\[u\];.*$preempted;\[queued\] ")" \
    "$(jq '0.7 * .crowded_ns / 1000' truth.json)" "the time behind the rival"
  assert_equal "$(weight queue.folded '\[process: crowded\];.*;\[throttled\] ')" 0 "throttling after the quota"
  assert_at_least "$(weight queue.folded "$vcpu.*;\[exit: HLT\];.*;kvm_vcpu_block_.*;\[queued\] ")" 1 "waits after waking"
  assert_at_most "$(percent queue.folded 'not-taken' .)" 5 "the share with no stack"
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

# assert_requests_are_linked TRUTH: that tells a request's process, in jq. Metadata may go by that
# label; (readahead), (writeback) and (swap) are no tasks.
assert_requests_are_linked() {
  "$SUBJECTS/list-requests" profile | jq -sc "
    def time(f): map(select(f) | .ns) | add // 0;
    def is_metadata: .process | endswith(\"metadata)\");
    def is_task: .process != \"\" and (.process | startswith(\"(\") | not);
    { requests: length, linked: (time(is_task or is_metadata) / time(true)),
      metadata: (time(is_metadata) / time(true)),
      right: (time(is_task and .process == ($1)) / time(is_task)) }" | tee score.json
  assert_json score.json '.requests >= 20 and .linked >= 0.95 and .right >= 0.95'
}

# assert_io_share REGEX PERCENT
assert_io_share() {
  assert_at_least "$(percent io.folded "$1" .)" "$2" "the share of I/O time under $1"
}

# Of disk-pair's two processes, one makes three times the requests of the other, in its own half.
readonly BY_OFFSET='if .offset < 4 * 1024 * 1024 then "three" else "one" end'
readonly GUEST_WRITE="\[process: three\];${USER_FRAMES}entry_SYSCALL_64[^ ]*;__x64_sys_pwrite64_\[g\];"
readonly LINK='__schedule_\[g\];\[inferred link\];\[disk: vda\];clone3?;start_thread;'

check_synchronous_pair() {
  assert_requests_are_linked "$BY_OFFSET"
  assert_io_share "^worker;\[guest\];$GUEST_WRITE.*;$LINK.*;pwrite[v64]*;.*;ext4_file_write_iter_\[k\] " 50
  assert_true '.submitters | map({ (.process // ""): .count }) | add | .three / .one | . > 2 and . < 4.5'
  assert_true '.stacks.host.complete >= 0.98 * .stacks.host.total'
  assert_matches "$(kvmprof report profile --view io)" 'Disk vda: /.*disk.raw, format raw, aio threads'
}

# The commit's way from the start of PostgreSQL to the host's file system, with no agent.
check_pgbench_programs() {
  local server='\[process: postgres\];_start_\[u\];.*;PostgresMain_\[u\]'
  local flush='XLogFlush_\[u\];([^;]*_\[u\];)*[a-zA-Z_]*fdatasync_\[u\];entry_SYSCALL_64[^ ]*;__x64_sys_fdatasync_\[g\]'
  assert_at_least "$(weight io.folded "$server;.*;$flush;.*;\[inferred link\];.*;fdatasync;.*;ext4_sync_file_\[k\]")" 1 \
    "the time of commits"
  assert_stack "$server;.*;standard_ExecutorRun_\[u\];.*_\[u\] "
  assert_stack "$server;.*_\[u\];entry_SYSCALL_64.*;\[exit: [A-Z_]+\];clone3?;"
  assert_at_least "$(weight wait.folded "^CPU ./KVM;.*$server;.*;\[exit: ")" 1 "the vCPUs' waits under a query"
  assert_whole postgres 95
  assert_true '.processes[0] | .name == "postgres" and .program == "/usr/lib/postgresql/15/bin/postgres" and
    (.cgroup | endswith("/postgresql@15-main.service"))'
}

# Rust's own start-up, and musl's, differ from version to version.
assert_chains_of_compiled_programs() {
  assert_chain chain-pie "$BEFORE_MAIN" main outer middle spin
  assert_chain chain-static "$BEFORE_MAIN" main outer middle spin
  assert_chain chain-musl '(_start[^ ]*;main|(__)?clone[^ ]*;run_thread)' outer middle spin
  assert_stack '\[process: chain-musl\];(__)?clone_\[u\];start_\[u\];run_thread_'
  assert_chain chain-cxx "$BEFORE_MAIN" main 'chain::outer[^;]*' 'chain::middle[^;]*' 'chain::spin[^;]*'
  assert_stack '\[process: chain-cxx\];_start_.*;chain::spin[^;]*;__cxa_throw_\[u\];_Unwind_RaiseException_'
  assert_chain chain-rust "$BEFORE_MAIN" main '.*' chain::main chain::outer chain::middle chain::spin
  assert_stack '\[process: chain-pie\];_start_.*;middle_\[u\];[a-zA-Z_]*read_\[u\];entry_SYSCALL_64.*;read_zero_'
  assert_whole 'chain-(pie|static|musl|rust)' 99
  assert_whole chain-cxx 95
}

check_runtimes() {
  read_profile --no-inline
  assert_chains_of_compiled_programs
  assert_chain chain-nopie "$BEFORE_MAIN" main outer middle spin
  assert_chain chain-go 'runtime\.goexit[.a-z0-9]*' runtime.main main.main main.outer main.middle main.spin
  assert_chain chain-signal "$BEFORE_MAIN" main outer middle send_signal '(raise|gsignal)' '[^;]*' '[^;]*' handle_signal spin
  assert_chain chain-vdso "$BEFORE_MAIN" main outer middle spin 'clock_gettime_\[u\];[a-z_]*clock_gettime'
  assert_true 'any(.functions[]; .layer == "guest-user" and .module == "vdso" and .self > 0)'
  assert_chain chain-jit "$BEFORE_MAIN" main outer middle enter_generated '\(JIT code\)' spin
  assert_chain chain-jit "$BEFORE_MAIN" main outer middle enter_generated '\(JIT code\)'
  assert_whole 'chain-(nopie|signal|vdso|jit)' 99
}

check_intel_programs() {
  assert_stack '\[process: python3\];_start_\[u\];.*;Py_BytesMain_\[u\];.*;_PyEval_EvalFrameDefault_\[u\] '
  assert_stack '\[process: redis-server\];_start_\[u\];.*;aeMain_\[u\];.*;processCommand_\[u\];.*_\[u\] '
  assert_stack '\[process: redis-server\];_start_\[u\];.*;aeMain_\[u\];.*_\[u\];entry_SYSCALL_64'
  assert_whole python3 90
  assert_whole redis-server 90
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

# assert_first_finding ID [REGEX]: which its JSON matches.
assert_first_finding() {
  assert_equal "$(jq -r '.findings[0].id' report.json)" "$1" "the first finding"
  assert_matches "$(jq -c '.findings[0]' report.json)" "${2:-.}"
  assert_json report.json '.findings[0] | (.evidence | length > 0) and (.remedy | length > 0) and
    (.trade_off | length > 0)'
  assert_proofs_hold
}

# shellcheck disable=SC2034
readonly NO_BLOCK_FINDING='all(.findings[].id; test("^(qcow2-|misaligned|compressed|disk-enc|slow-discard|long-|iothread)") | not)'

# 16 GiB of 64 KiB clusters have 2 MiB of tables, and the cache holds a sixteenth of those.
check_cache_misses() {
  assert_first_finding qcow2-cache-misses "disk vdb.*<max_size unit='MiB'>2<"
  assert_true '.disks[1].amplification.requests | . > 1.7 and . < 2.1'
  assert_true '.findings[0].evidence | .metadata_reads / .requests | . > 0.75 and . < 1.1'
  assert_io_share '\[process: disk-load\]|\[disk: vdb\];\[image metadata\]' 95
  assert_true '(.submitters[] | select(.process == "disk-load").count) / .disks[1].read.guest.count | . > 0.75 and . < 1.25'
}

check_allocation() {
  assert_first_finding qcow2-allocation 'allocating.*preallocation=falloc'
  assert_true '.disks[1] | .zero.guest.count == 0 and .zero.host.count > 0.8 * .write.guest.count'
  assert_at_most "$(percent io.folded copy-ended .)" 2 "the share of stacks whose copy ended"
}

check_misaligned() {
  assert_first_finding misaligned-io 'physical_block_size'
  assert_true '.disks[1].amplification | (.requests - 2 | fabs) < 0.1 and (.bytes - 16 | fabs) < 0.8'
  assert_io_share '\[process: disk-load\].*;pread' 10
  assert_io_share '\[process: disk-load\]' 95
}

check_compressed() {
  assert_first_finding compressed-image 'qemu-img convert'
  assert_true '.disks[1].amplification.bytes > 8'
  assert_io_share '\[process: disk-load\]' 90
  assert_true '.activities | map(select(.role == "worker")) | max_by(.time_ns).activity == "decompressing"'
}

check_encrypted() {
  assert_first_finding disk-encryption 'disk vdb.*nettle'
  assert_io_share '\[process: disk-load\]' 90
  assert_true '.activities | max_by(.time_ns) | .role == "iothread" and .activity == "encrypting"'
  assert_true '.disks[1].split | .thread_wait_ns + .qemu_ns > 3 * .storage_ns'
  assert_contains "$(kvmprof report profile --disk vdb | xargs -d '\n')" 'encryption luks'
}

check_slow_discard() {
  assert_first_finding slow-discard "Discards hold disk vdb up.*discard='ignore'"
  assert_true '.disks[1].discard | (.host.count - .guest.count | fabs) <= 0.05 * .host.count + 2 and
    .host.bytes == .host.count * 262144'
}

# Layer 12 has a quarter of the data, and the base the rest.
check_long_chain() {
  assert_first_finding long-backing-chain 'chain of 25 images.*from layer 24.*virsh blockpull vm1 vdb'
  assert_true '.disks[1].layers | (map(.bytes) | add) as $all | length == 25 and
    (.[12].bytes / $all - 0.25 | fabs) < 0.06 and (.[24].bytes / $all - 0.75 | fabs) < 0.06'
  assert_true '.disks[1] | ([.layers[].count] | add) - .read.host.count | fabs <= 16'
}

check_iothread_bound() {
  assert_first_finding iothread-bound 'IO iothread1 is the limit for disks vdb, vdc.*iothread of its own'
  assert_true '.disks[1].split | .thread_wait_ns > .qemu_ns + .storage_ns'
}

check_polling() {
  assert_true '.budget[] | select(.name == "IO iothread2") |
    .idle_ns < 0.1 * .wall_ns and .polling_ns > 0.6 * .running_ns'
  assert_true '.activities | max_by(.time_ns).activity == "polling"'
  assert_true "$NO_BLOCK_FINDING"
}

# The server takes 20 ms.
check_slow_network() {
  assert_first_finding slow-storage 'The storage \(nbd\) is slow for disk vdb'
  assert_true '.findings[0].evidence | .storage_ns / .requests | . > 19e6 and . < 30e6'
  assert_io_share '\[process: disk-load\];.*;\[inferred link\];\[disk: vdb\];\[timed in the guest\] ' 95
}

# assert_counts_agree PATH: of that disk, with the guest's /proc/diskstats.
assert_counts_agree() {
  assert_true "$1"' | [.read, .write, .discard | .guest.count, .guest.bytes] + [.flush.guest.count] ==
    ($truth | [.read, .read_bytes, .write, .write_bytes, .discard, .discard_bytes, .flush])'
  assert_true "$1"' | (.read.guest.time_ns / 1e6 - $truth.read_ms | fabs) <= 1 and
    (.write.guest.time_ns / 1e6 - $truth.write_ms | fabs) <= 1 and .discard.guest.count == 15 and .read.guest.p50_ns > 0'
}

check_guest_counts() {
  assert_counts_agree '.disks[0]'
  assert_true '.disks[0] | .zero.guest.count == 7 and .zero.guest.bytes == 7 * 131072 and
    .discard.host.count + .zero.host.count == 22 and .flush.host.count == .flush.guest.count'
  assert_true '.disks[0] | (.split | .thread_wait_ns + .qemu_ns + .storage_ns) ==
    .read.guest.time_ns + .write.guest.time_ns + .discard.guest.time_ns'
}

# The read began at least 3 s ahead of a recording of 4.
check_hung_request() {
  assert_true '.disks[1].read.guest | .count == 0 and .in_flight == 1 and .oldest_ns > 7e9 and
    (.time_ns - 4e9 | fabs) < 0.6e9'
}

check_lvm() {
  assert_io_share '\[process: writer\];.*;xfs_file_fsync_.*;fdatasync;' 5
  assert_at_most "$(percent io.folded '\(readahead\)' .)" 5 "the share of reads that have no task"
}

# assert_stall_is_timed KIND SLACK-SECONDS: there is one, and it agrees with the host's own clock.
assert_stall_is_timed() {
  jq -c '.stalls[] | del(.stack, .holder)' report.json
  assert_true "[.stalls[] | select(.kind == \"$1\")] | length == 1 and (.[0] | .ended and
    .duration_ns >= \$truth.least_ns - $2 * 1e9 and .duration_ns <= \$truth.most_ns + $2 * 1e9 and
    (.time | sub(\"[+]00:00\"; \"Z\") | fromdate | . >= \$truth.from - 1.5 - $2 and . <= \$truth.by + 1 + $2))"
}

assert_only_the_vm_stalled() {
  assert_stall_is_timed vm 0.15
  assert_true '(.stalls | length) == 1 and (.loss.stopped_ns - .stalls[0].duration_ns | fabs) < 0.15e9'
  assert_true 'all(.findings[].id; test("exit-storm|disk|storage|flush|main-loop|qcow2|unexplained") | not)'
}

check_stop_signal() {
  assert_only_the_vm_stalled
  assert_true '.duration_ns >= 60e9'
}

check_stopped_writer() { assert_only_the_vm_stalled; }
check_frozen_cgroup() { assert_only_the_vm_stalled; }
check_suspended() { assert_only_the_vm_stalled; }
check_snapshot() { assert_only_the_vm_stalled; }
check_stopped_and_throttled() { assert_only_the_vm_stalled; }
check_debian_stopped() { assert_only_the_vm_stalled; }
check_frozen_threads() { assert_stall_is_timed disk 0.5; }
check_frozen_native() { assert_stall_is_timed disk 0.5; }
check_stopped_server() { assert_stall_is_timed disk 0.6; }
check_real_time_rival() { assert_stall_is_timed vcpu 0.5; }

check_held_lock() {
  assert_stall_is_timed vcpu 0.5
  assert_stall_is_timed main-loop 0.5
  assert_true '.stalls[] | select(.kind == "vcpu") | .cause == "global-lock" and .holder.role == "main" and
    any(.holder.frames[]; . == "wait_for_partner_[k]" or . == "fifo_open_[k]")'
}

# Platforms.

assert_proxmox_is_read() {
  assert_true '.target | [.name, .platform, .platform_id] == ["web1", "Proxmox", "100"]'
  assert_true '.facts | [.["disk.0." + ("name", "format", "cache", "aio", "iothread", "limits")]] ==
    ["scsi0", "qcow2", "none", "io_uring", "iothread-virtioscsi0", "iops_wr=20,iops_wr_max=21,mbps_rd=50"]'
  assert_true '.facts | [.["disk.1." + ("name", "format", "backend")]] == ["scsi1", "raw", "nbd"]'
  assert_lacks "$(jq -c .facts report.json)" hunter2
}

check_proxmox_8_limit() { assert_proxmox_is_read; }
check_proxmox_9_limit() { assert_proxmox_is_read; }
check_proxmox_8_stall() { assert_stall_is_timed disk 0.6; }
check_proxmox_9_stall() { assert_stall_is_timed disk 0.6; }

check_proxmox_cpulimit() {
  assert_true '.facts | [.["disk.2." + ("name", "limits", "timed")]] == ["virtio2", "iops=900", "yes"]'
}

check_kubevirt_cpu_limit() {
  assert_true '[.target.name, .target.owner, .facts["disk.0.name", "target.libvirt"]] == ["web1", "shop", "rootdisk", null]'
}

# The guest from the inside.

assert_lock_time() {
  assert_near "$(jq '[.guest_waits.processes[] | select(.name == "task-load").lock_ns] | add' report.json)" "$(<truth.json)" 15 \
    "the time at the lock"
}

read_guest_waits() {
  kvmprof report profile --no-inline --view guest-wait --format folded >guest-wait.folded
}

# assert_guest_wait REGEX: some task was seen with such a stack.
assert_guest_wait() {
  read_guest_waits
  assert_at_least "$(weight guest-wait.folded "$1")" 1 "the time of waits that match $1"
}

check_debian_mutex() {
  assert_lock_time
  assert_guest_wait '^lock-wait;\[guest\];\[process: task-load\];.*;queue_on_mutex_\[u\];.*;futex_wait_\[g\];.*;__schedule_\[g\] '
}

check_file_lock() {
  assert_lock_time
  assert_guest_wait '^lock-wait;\[guest\];\[process: task-load\];.*;queue_on_file_\[u\];.*flock_\[g\];.*;__schedule_\[g\] '
}

# Only some of the parked threads are looked at in a second, and those stand for the rest.
check_crowd() {
  assert_lock_time
  assert_near "$(jq '.guest_waits | ([.processes[].work_ns] | max) / .covered_ns' report.json)" 3001 10 "the parked threads"
}

check_standbys() {
  assert_true '.guest_waits | ([.processes[].lock_ns] | add) / .covered_ns | . > 3.5 and . < 4.5'
  assert_guest_wait '^work-wait;\[idle\];\[guest\];\[process: task-load\];.*;park_\[u\];'
}

check_fickle() {
  local napping='nap_\[u\];.*_clock_nanosleep_\[g\]' listening='listen_briefly_\[u\];.*_sys_poll_\[g\]'
  assert_guest_wait "$napping"
  assert_guest_wait "$listening"
  assert_guest_wait '\[process: task-load\];\[stack cut: task-ran\] '
  assert_equal "$(sed -nE "/$napping|$listening/d; /task-load.*(_clock_nanosleep|_sys_poll)_\[g\]/p" guest-wait.folded)" '' \
    "the stacks that are torn"
}

check_debian_linked_wait() {
  local linked='\[inferred link\];\[disk: vda\];'
  assert_guest_wait "^disk-wait;\[guest\];\[process: dd\];.*_\[u\];entry_SYSCALL_64.*;__schedule_\[g\];$linked.*_\[k\] "
  assert_at_most "$(weight guest-wait.folded "$linked")" "$(($(weight io.folded "$linked") + 100))" "the waits that lead to the host"
}

# A gain lies between the guest's own from within the recording and from around it. Pressure is a mean
# over CPUs that depends on when it is read, steal is known only by the tick, and throttling by the microsecond.
check_counters() {
  jq '.guest_counters | . + (.cgroups[] | select(.path == "/slow") | { throttled_ns, throttlings, quota_ns_per_s }) +
    (.cgroups[] | select(.path == "/small") | { limit_hits, limit_bytes })' report.json >counted.json
  jq -r --slurpfile truth truth.json '. as $ours | $truth[0] | . as $own | .least | keys[] |
    "\(.): \($ours[.]), against \($own.least[.]) to \($own.most[.])"' counted.json
  assert_json counted.json '. as $ours | $truth[0] | . as $own | .least | to_entries[] |
    (if .key | test("(some|full|steal)_ns") then 0.05 * .value + 2e7 elif .key == "throttled_ns" then 999 else 0 end) as $slack |
    $ours[.key] >= .value - $slack and $ours[.key] <= $own.most[.key] + $slack' --slurpfile truth truth.json
  assert_json truth.json '.least | [.swapped_out_bytes, .reclaimed_bytes, .major_faults, .throttled_ns, .limit_hits] | all(. > 0)'
  assert_json counted.json '.quota_ns_per_s == 2e8 and .limit_bytes == 16 * 1024 * 1024'

  kvmprof report profile --no-inline --format json --time "$(jq '.duration_ns / 1e9 - 2' report.json),1000" | jq .guest_counters >levels.json
  assert_json levels.json '. as $ours | $truth[0].levels | . as $own | to_entries[] |
    ($ours[.key] - .value | fabs) <= (if .key | test("free|cache|used") then 0.02 * $own.memory_bytes else 0 end)' \
    --slurpfile truth truth.json
}

check_ballooned_swapping() {
  assert_true '.guest_counters.balloon_bytes == 184 * 1024 * 1024'
  assert_true '.findings[] | select(.id == "guest-swapping") | (.summary | test("process is dd .*balloon has taken 184 MiB")) and
    (.remedy | contains("virsh setmem"))'
}

check_panic() { assert_true '[.findings[].id] == ["guest-stuck"]'; }
check_soft_lockup() { check_panic; }

assert_inside_was_checked() {
  assert_true '.checks[] | select(.id == "guest-waits").done'
}

check_debian_idle() { assert_inside_was_checked; }
check_debian_pgbench() { assert_inside_was_checked; }
check_debian_pgbench_flat_out() { assert_inside_was_checked; }

readonly LINK_COUNTS='{ rx_bytes, rx_packets, rx_drops, tx_bytes, tx_packets, tx_drops }'

# A tap receives what its guest sends. A macvtap counts as its guest does.
assert_net_counts_agree() {
  assert_true ".nics[0] | (.guest_counts | $LINK_COUNTS) == (\$truth.guest | $LINK_COUNTS) and
    [.rx_bytes, .tx_bytes, .rx_packets, .tx_packets] == (\$truth.guest | [.rx_bytes, .tx_bytes, .rx_packets, .tx_packets]) and
    .tx_packets >= 300 and .rx_packets >= 400"
  assert_true ".nics[0] | .macvtap as \$is_same | (.tap_counts | values |= $LINK_COUNTS) == (\$truth.tap |
    values |= with_entries(if \$is_same then . else .key |= (if startswith(\"r\") then \"t\" else \"r\" end) + .[1:] end))"
  assert_true '.socket_drops.count == $truth.guest.socket_drops and .socket_drops.count > 0'
}

check_net_counts() {
  assert_net_counts_agree
  assert_true '.nics[0] | .drops == { tap_queue: $truth.tap.tx_drops, guest_ring: $truth.guest.rx_drops, limit: 0 } and
    .drops.tap_queue > 0 and .drops.guest_ring >= 30 and .interrupts == $truth.guest.interrupts and
    .kicks > 0 and .kicks <= .rx_packets + .tx_packets'
  assert_true '.socket_drops.processes[0].name == "net-load" and ([.gaps[].id | select(startswith("net-"))] == [])'
}

read_net_stacks() {
  kvmprof report profile --view net --format folded >net.folded
}

# The heavy sender has IPv4, and the light one IPv6.
assert_senders_are_told_apart() {
  local four='\[inferred link\].*;((ip_rcv|tcp_v4_rcv)_\[k\]|__ip_queue_xmit_\[g\])' right all
  local six='\[inferred link\].*;((ipv6_rcv|tcp_v6_rcv)_\[k\]|ip6_xmit_\[g\])'
  read_net_stacks
  right=$(($(weight net.folded "process: heavy.*$four") + $(weight net.folded "process: light.*$six")))
  all=$(weight net.folded "$four|$six")
  echo "$(percent net.folded 'process: ' .)% is linked; $(percent net.folded 'process: heavy' 'process: ')% of that to the" \
    "heavy sender. Of $all us that the stack after the link tells apart, $right are right."
  assert_at_least "$(percent net.folded 'process: ' .)" 85 "the linked share"
  assert_at_least "$(percent net.folded 'process: (heavy|light)' 'process: ')" 99 "the share of the two senders"
  assert_near "$(percent net.folded 'process: heavy' 'process: ')" 75 10 "the heavy sender's share"
  assert_at_least "$all" 200000 "the time that can be graded"
  assert_at_least $((100 * right)) $((95 * all)) "the share that is right"
  assert_at_least "$(percent net.folded 'write_\[u\];.*;tcp_sendmsg_\[g\];\[inferred link\]' 'inferred link')" 90 \
    "the share with the sender's stack"
  assert_lacks "$(<cpu.folded)" 'inferred link'
  assert_lacks "$(cat net.folded report.json)" 10.9.0.
}

# All that vhost's thread does is for the network.
# A thread that runs only for moments gets samples for less time than the scheduler gives it: on an
# emulated CPU, about 85%.
check_net_senders_vhost() {
  assert_senders_are_told_apart
  assert_near "$(weight net.folded '^vhost-')" "$(jq '.threads[] | select(.role == "vhost").weight / 1000' report.json)" 1 \
    "the samples of vhost's thread"
  assert_near "$(weight net.folded '^vhost-')" "$(jq '.budget[] | select(.role == "vhost").running_ns / 1000' report.json)" 25 \
    "the time of vhost's thread"
  assert_at_least "$(weight net.folded 'vhost_worker_.*;handle_tx_.*;tun_sendmsg_.*;br_handle_frame')" 1
}

check_net_senders_qemu() {
  assert_senders_are_told_apart
  assert_true '.nics[0].backend == "qemu"'
}

check_net_receiver() {
  read_net_stacks
  assert_at_least "$(percent net.folded 'process: taker' 'handle_rx_\[k\]')" 80 "the receiver's share"
  assert_at_least "$(weight net.folded \
    'process: taker.*;tcp_recvmsg_\[g\];\[flow: tcp 10\.9\.0\.2:[0-9]+ 10\.9\.0\.1:5201\];\[inferred link\];.*handle_rx_')" 1
}

# One CPU has sent 900 and the other 300, apart from 300 that either may have sent.
check_net_multiqueue() {
  assert_net_counts_agree
  assert_true '.nics[0] | (.queues | length == 2 and (map(.share) | add - 1 | fabs) < 0.01 and .[0].tid != .[1].tid and
    .[0].tx_packets >= 900 and .[1].tx_packets >= 300) and ([.queues[].tx_packets] | add) == .tx_packets'
}

check_net_plugged() {
  assert_net_counts_agree
  assert_true '.nics | map([.name, .backend]) == [["net0", "vhost"]]'
}

# Each vCPU is always busy in a process of its own.
check_thinned_samples() {
  assert_true 'any(.overhead.shed[]; .detail == "samples" and .time_ns > 5e9) and .samples > 1200'
  assert_agrees '[.threads[] | select(.role == "vcpu").weight] | add' .running_ns 15 "the samples' time"
  assert_near "$(weight cpu.folded '^CPU')" "$(jq '.running_ns * 99 / 1e9' truth.json)" 15 'the folded samples'
  assert_near "$(percent cpu.folded '\[process: busy0\]' '\[process: busy')" 33 25 "one process's share"
}

check_thinned_exits() {
  assert_true 'any(.overhead.shed[]; .detail == "exits") and .exits[0].reason == "CPUID" and
    any(.findings[]; .id == "exit-storm")'
  assert_agrees '[.exits[].count] | add' .exits 1 'all exits'
}
