# shellcheck shell=bash disable=SC2016,SC2154
# Holds what kvmprof says of a guest's tasks and counters to what the guest's own /proc says.

readonly CGROUPS=/sys/fs/cgroup

# Of the small guest, which starts without them.
mount_cgroups() {
  guest "grep -q cgroup2 /proc/mounts || mount -t cgroup2 none $CGROUPS"
}

# make_cgroup NAME FILE VALUE
make_cgroup() {
  guest "echo '+cpu +memory' >$CGROUPS/cgroup.subtree_control && mkdir -p $CGROUPS/$1 && echo '$3' >$CGROUPS/$1/$2"
}

# in_cgroup NAME SCRIPT: prints a script that runs it there.
in_cgroup() {
  echo "echo \$\$ >$CGROUPS/$1/cgroup.procs && $2"
}

# swap_to_disk: until the guest ends.
swap_to_disk() {
  spoil_guest
  guest 'mkswap /dev/vda && swapon /dev/vda' >/dev/null
}

has_threads() {
  (($(guest 'ls /proc/$(pidof task-load | tr " " "\n" | sort -n | head -n 1)/task | wc -l') > $1))
}

# start_threads LOAD N
start_threads() {
  guest --background task-load "$1" "$2" >/dev/null
  assert_eventually has_threads "$2"
}

# list_guest OPTION...: into ps.json.
list_guest() {
  host kvmprof ps --domain vm1 --format json "$@" >ps.json
  assert_json ps.json '.gaps == []'
}

count_switches() {
  guest 'grep -s ^voluntary_ctxt /proc/[0-9]*/task/*/status; true' | sort
}

# assert_lines_agree MINIMUM WHAT: of the files before, ours and after, whose lines begin with an id.
# What slept since count_switches wrote "switches", and shows the same, must be ours too; we must add nothing.
assert_lines_agree() {
  comm -12 switches <(count_switches) | cut -d / -f 5 | sed 's/.*/^& /' >sleepers
  comm -12 <(sort before) <(sort after) | grep -f sleepers >resting
  echo "$(wc -l <resting) of $(wc -l <after) $2 were at rest."
  assert_at_least "$(wc -l <resting)" "$1" "the number of $2 at rest"
  assert_equal "$(comm -23 resting <(sort ours))" '' "what the guest has of its $2, and kvmprof not,"
  assert_equal "$(comm -23 <(cut -d ' ' -f 1 ours | sort) <(cut -d ' ' -f 1 before after | sort -u))" '' "the ids that only kvmprof has"
}

readonly PROCESS_LINES_JQ='.processes[] |
  "\(.pid) \(.parent) \(.uid) \(.state) \(.threads) \(.cpu_ns / 1e9 | floor) \(.resident_bytes / 1024) \(.name) \(.waits_in // "0") \(.cgroup // "/")"'

# For a guest whose ps has too few columns.
read_processes() {
  guest 'cd /proc; for pid in [0-9]*; do
    awk -v pid=$pid "
      FILENAME ~ /status/ { value[\$1] = \$1 == \"Uid:\" ? \$3 : \$2 }
      FILENAME ~ /stat\$/ { seconds = int((\$14 + \$15) / 100) }
      FILENAME ~ /comm|wchan/ { texts = texts \" \" \$0 }
      FILENAME ~ /cgroup/ { cgroup = substr(\$0, 4) }
      END { print pid, value[\"PPid:\"], value[\"Uid:\"], value[\"State:\"], value[\"Threads:\"], seconds, value[\"VmRSS:\"] + 0 texts, cgroup ? cgroup : \"/\" }
    " $pid/status $pid/stat $pid/comm $pid/wchan $(ls $pid/cgroup) || true; done 2>/dev/null'
}

# assert_processes_agree [COMMAND]: which prints the guest's lines.
assert_processes_agree() {
  count_switches >switches
  "${1:-read_processes}" >before
  list_guest
  "${1:-read_processes}" >after
  # Linux 5.10 has no wait channels unless it has frame pointers.
  jq -r --arg known "$(guest cat /proc/2/wchan)" "del(.processes[].waits_in | select(\$known == \"0\")) | $PROCESS_LINES_JQ" ps.json >ours
  assert_lines_agree 20 processes
}

# Prints each thread's id, and its stack from the root as /proc has it.
read_kernel_stacks() {
  guest 'grep -s . /proc/[0-9]*/task/*/stack; true' |
    awk -F '[/ +]' '{ stack[$5] = ";" $7 stack[$5] } END { for (tid in stack) print tid, stack[tid] }'
}

# /proc leaves out the scheduler's own functions. This takes them from our lines on stdin.
drop_scheduler() {
  guest "grep ' __sched_text_[se]' /proc/kallsyms" | sort | cut -d ' ' -f 1 | xargs >bounds
  guest "awk '\$1 \"\" >= \"$(cut -d ' ' -f 1 bounds)\" && \$1 \"\" < \"$(cut -d ' ' -f 2 bounds)\" { print \$3 }' /proc/kallsyms" >scheduler
  awk -F ';' 'NR == FNR { skipped[$0]; next }
    { line = $1; for (i = 2; i <= NF; i++) if (!($i in skipped)) line = line ";" $i; print line }' scheduler "$1"
}

assert_stacks_agree() {
  count_switches >switches
  read_kernel_stacks >before
  list_guest --stacks
  read_kernel_stacks >after
  jq -r '.stacks[] | ([.frames[] | select(endswith("_[g]")) | ";" + .[:-4]] | add // empty) as $stack |
    "\(.threads[].tid) \($stack)"' ps.json >whole
  drop_scheduler whole >ours
  assert_lines_agree 20 stacks
}

# Prints the guest's running totals, under their names in the JSON. Its steal is in ticks.
read_totals() {
  guest "cat /proc/vmstat; grep -s . /proc/pressure/* $CGROUPS/slow/cpu.stat $CGROUPS/small/memory.events; head -n 1 /proc/stat" |
    jq -Rnc '[inputs / " " | map(select(. != ""))] |
      def find($key; $column): first(.[] | select(.[0] | endswith($key)) | .[$column] | ltrimstr("total=") | tonumber) // null;
      def times($factor): if . then . * $factor else null end;
      { swapped_in_bytes: (find("pswpin"; 1) | times(4096)), swapped_out_bytes: (find("pswpout"; 1) | times(4096)),
        reclaimed_bytes: (find("pgsteal_anon"; 1) + find("pgsteal_file"; 1) | times(4096)),
        major_faults: find("pgmajfault"; 1), oom_kills: (first(.[] | select(.[0] == "oom_kill")[1] | tonumber) // null),
        cpu_some_ns: (find("cpu:some"; 4) | times(1000)), memory_some_ns: (find("memory:some"; 4) | times(1000)),
        memory_full_ns: (find("memory:full"; 4) | times(1000)), io_some_ns: (find("io:some"; 4) | times(1000)),
        io_full_ns: (find("io:full"; 4) | times(1000)), steal_ns: (.[-1][8] | tonumber * 1e7),
        throttled_ns: (find(":throttled_usec"; 1) | times(1000)), throttlings: find(":nr_throttled"; 1),
        limit_hits: find("events:max"; 1) } | del(.[] | nulls)'
}

read_levels() {
  guest 'cat /proc/meminfo; nproc' | jq -Rnc '[inputs / " " | map(select(. != ""))] |
    def find($key): first(.[] | select(.[0] == $key + ":")[1] | tonumber * 1024);
    { memory_bytes: find("MemTotal"), free_bytes: find("MemFree"), cache_bytes: (find("Active(file)") + find("Inactive(file)")),
      swap_bytes: find("SwapTotal"), swap_used_bytes: (find("SwapTotal") - find("SwapFree")), cpus: (.[-1][0] | tonumber) }'
}

await_seconds() {
  await_recording profile_has ".guest_counters.covered_ns > $(kvmprof report profile --format json --no-inline 2>/dev/null | jq ".guest_counters.covered_ns + $1e9")"
}

# record_counters SCRIPT: runs it in the guest during a recording. Sets $counted to the guest's own gains,
# from just within the recording and from just around it, and to its levels at the end.
record_counters() {
  local outer inner levels
  outer=$(read_totals)
  start_recording
  await_seconds 1
  inner=$(read_totals)
  guest "$1"
  inner=$(gain "$inner" "$(read_totals)")
  await_seconds 4
  levels=$(read_levels)
  finish_recording
  counted="{ least: $inner, most: $(gain "$outer" "$(read_totals)"), levels: $levels }"
}

# Fills a cgroup beyond its memory, and keeps another beyond its quota. Later kernels swap no zeros.
load_every_counter() {
  make_cgroup slow cpu.max '20000 100000'
  make_cgroup small memory.max 16M
  swap_to_disk
  record_counters "sh -c '$(in_cgroup slow 'timeout 5 kernel-load user')' &
    sh -c '$(in_cgroup small 'for file in zero urandom; do dd if=/dev/$file of=/dev/null bs=20M count=2; done; true')' 2>/dev/null; wait"
}

# record_lock_waits mutex|flock: sets $waited to the time that the program itself has counted.
record_lock_waits() {
  start_recording
  waited=$(guest task-load "$1" 6 12)
  await_seconds 1
  finish_recording
  echo "$stdout"
}

# Its two vCPUs, QEMU and kvmprof would be short of CPUs on the usual host. Once it resumes, it
# catches up with the timers that it has missed.
use_debian_guest() {
  use_host --cpus 4
  use_guest --debian --no-agent --no-qemu-ga --program "$BUILD_DIR/tests/vm/workloads/task-load" \
    --program "$BUILD_DIR/tests/vm/workloads/kernel-load" --program "$NET_LOAD"
  assert_eventually uses_under 25
}

# uses_under PERCENT: of a CPU.
uses_under() {
  local before
  before=$(cpu_time_of_vm)
  sleep 5
  (($(cpu_time_of_vm) - before < 50000 * $1))
}

cpu_time_of_vm() {
  host "sed -n 's/^usage_usec //p' $VM_CGROUP/cpu.stat"
}
