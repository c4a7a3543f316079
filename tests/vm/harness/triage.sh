# shellcheck shell=bash disable=SC2016,SC2154
# Gives VMs faults, and holds the verdicts to the table in tests/replay/triage.tsv.

readonly TRIAGE_TABLE=$TOP/tests/replay/triage.tsv
readonly THP=/sys/kernel/mm/transparent_hugepage
readonly VM_CGROUP='$(echo /sys/fs/cgroup/machine/*vm1*)'

# Of a report, with a row's $wanted findings. A pair's may come in either order. Neither of the two
# that a healthy load may get is a fault of the host's.
readonly IS_RIGHT_JQ='[.findings[].id] as $found | ($wanted / "+") as $faults |
  if $wanted == "healthy" then .verdict == "healthy"
  elif $wanted == "no-host-fault" then .verdict != "unmeasured" and $found - ["guest-busy", "profiler-overhead"] == []
  elif $wanted == "no-guest-fault" then all($found[]; test("^guest-(swapping|cpu-|lock-|stuck)") | not)
  else ($found[0] | IN($faults[])) and $faults - $found == [] end'

# Yields each finding whose proof is in the wrong view, or doesn't hold its time. Those that lose much
# of it inside QEMU need only a quarter. None has stacks for an OOM kill, for a request that hung before
# the recording with no thread in it, for most of BPF's time, or for a request that QEMU holds back
# while the guest's waits go unseen. Packets that are dropped or held back take nobody's time.
readonly BAD_PROOFS_JQ='{
    "vm-paused|vm-stalled|global-lock": "wait",
    "cpu-throttled|cpu-contention|shared-pinning|vcpu-overcommit": "queue",
    "profiler-overhead": "queue|cpu",
    "tcg-emulation|balloon|guest-busy|halt-polling|compressed-image|disk-encryption": "cpu",
    "exit-storm|emulated-device|slow-clocksource|missing-enlightenments|nested-hypervisor": "cpu",
    "host-swapping|memory-throttled|guest-page-faults|split-lock": "cpu|wait",
    "main-loop-bound|iothread-bound|host-page-cache": "cpu|wait",
    "disk-hung": "wait|io|guest-wait",
    "flush-heavy": "io",
    "net-.*": "net",
    "slow-storage|slow-discard|disk-throttled|misaligned-io|qcow2-.*": "io|guest-wait",
    "long-backing-chain": "cpu|wait|io|guest-wait",
    "guest-swapping|guest-stuck": "cpu|guest-wait",
    "guest-cpu-.*|guest-lock-contention": "guest-wait",
    "unexplained-loss": ".*"
  } as $views | . as $report | .findings[] | .id as $id |
  (if $id | test("^(misaligned|qcow2|long-|slow-discard|profiler|unexplained)") then 0.25 else 0.5 end) as $least |
  select(if .proof == null then
    .stack == null and (.evidence.oom_kills > 0 or ($id | IN("net-drops", "net-throttled")) or (.summary | contains("its BPF programs ran")) or
      ($id == "disk-hung" and $report.submitters == []) or ($id == "disk-throttled" and $report.guest_waits == null))
  else
    .proof.view as $view | .stack.view == $view and
    any($views | to_entries[]; .key as $ids | .value as $fit | ($id | test("^(\($ids))$")) and ($view | test("^(\($fit))$"))) and
    .proof.time_ns >= $least * .proof.claimed_ns and
    (.proof.claimed_ns == .cost_ns or .proof.claimed_ns == (.evidence | .decompressing_ns // .encrypting_ns // .working_ns // .networking_ns)) and
    ($id != "cpu-throttled" or .proof.time_ns == .evidence.throttled_ns)
  end | not) | { id, cost_ns, proof }'

assert_proofs_hold() {
  assert_equal "$(jq -c "$BAD_PROOFS_JQ" report.json)" '' "the findings with bad proofs"
}

# find_triage_row NAME: prints its fault, its findings and its regular expression, between tabs.
find_triage_row() {
  awk -F '\t' -v OFS='\t' -v name="$1" '$1 == name { print $2, $3, $4; found = 1 } END { exit !found }' "$TRIAGE_TABLE"
}

# assert_triage_row NAME: of report.json.
assert_triage_row() {
  local fault wanted regex
  IFS=$'\t' read -r fault wanted regex < <(find_triage_row "$1")
  jq -r --arg fault "$fault" '"\($fault): \([.findings[].id] | join(", ")) (\(.loss.summary))"' report.json
  jq -c '{ verdict, findings }' report.json >verdict.json
  assert_json verdict.json "$IS_RIGHT_JQ" --arg wanted "$wanted"
  assert_proofs_hold
  assert_matches "$(jq -c '{ findings, stalls }' report.json)" "${regex:-.}"
  assert_json verdict.json 'all(.findings[]; (.evidence | length > 0 and all(type == "number")) and
    (.remedy | length > 0) and (.trade_off | length > 0) and (.command == null) == (.undo == null))'
}

# Options for `kvmprof record`, which a test may change.
target=(--domain vm1)

# record_briefly FILE [OPTION...]: leaves the summary in $stdout.
record_briefly() {
  assert_status 0 host kvmprof record "${target[@]}" --duration 6s -o "$1" --journal "${1/profile/journal}" "${@:2}"
  echo "$stdout"
  assert_matches "$(head -n 1 <<<"$stdout")" '^Lost: '
  assert_matches "$stdout" '^kvmprof took, of one CPU: recorder [0-9.]+%, reader [0-9.]+%, BPF [0-9.]+%'
  assert_at_most "$(wc -l <<<"$stdout")" 37 "the summary's height"
}

# diagnose NAME [OPTION...]: records the VM as it is, and concludes. A command is then tried.
diagnose() {
  record_briefly profile "${@:2}"
  conclude "$1"
  [[ $(jq '.findings[0].command' report.json) == null ]] || assert_command_helps
}

# Prints all that a finding's command may change.
read_settings() {
  host "virsh 'domstate vm1; vcpupin vm1; emulatorpin vm1; iothreadinfo vm1; blkdeviotune vm1 vda'
    sleep 2; virsh dumpxml vm1 | grep -E 'currentMemory|bound average'; cat $THP/enabled $THP/shmem_enabled
    find /sys/fs/cgroup -name cpu.max -o -name io.max -o -name memory.max -o -name memory.high \
      -o -name cpu.cfs_quota_us -o -name memory.limit_in_bytes -o -name '*_iops_device' | sort | xargs cat
    dmsetup info 2>/dev/null | grep State; true"
}

settings_are() {
  [[ $(read_settings) == "$1" ]]
}

# What a VM lost. A writer waits all the time whatever its disk does, so for disks it is by the request.
# Likewise a guest that touches fresh memory only gets further, so there it is the faults that it takes.
readonly LOSS_JQ='if $id | test("disk|storage|flush") then
    .loss.request_ns / ([1, (.disks[] | .read, .write | .guest.count)] | add)
  elif $id == "guest-page-faults" then .exits[] | select(.reason == "NPF").count
  elif $id | IN("balloon", "net-throttled") then [0, (.findings[] | select(.id == $id).cost_ns)] | add
  else [.loss.vcpu_ns, .loss.stopped_ns, (.budget[] | select(.role == "vhost").run_queue_ns)] | add end'

# Runs the first finding's command, sees the loss fall, and then sees its undo put all back.
assert_command_helps() {
  local id settings before after
  id=$(jq -r '.findings[0].id' report.json)
  settings=$(read_settings)
  host "$(jq -r '.findings[0].command' report.json)"
  ! settings_are "$settings" || fail "the command changed nothing"
  "${after_command[@]:-true}"
  record_briefly profile.after
  kvmprof report profile.after --format json >after.json
  before=$(jq --arg id "$id" "$LOSS_JQ" report.json) after=$(jq --arg id "$id" "$LOSS_JQ" after.json)
  echo "The command took the loss from $before to $after."
  assert_at_most "$after" "$(jq -n "0.8 * $before")" "the loss after the command"
  "${around_undo[@]}" host "$(jq -r '.findings[0].undo' report.json)"
  assert_eventually settings_are "$settings"
}

# record_stall SECONDS BEGIN END [SECONDS-IN-ALL]: runs those two scripts on the host, that far apart,
# during a recording. Sets $timed to when the stall was there for sure, and when it may have been.
record_stall() {
  launch_recorder host kvmprof record "${target[@]}" -o profile --journal journal
  await_recording profile_has '.duration_ns > 2e9'
  timed=$(host "date +%s.%N; { $2; } >&2; date +%s.%N; sleep $1; date +%s.%N; { $3; } >&2; date +%s.%N" |
    jq -sc '{ least_ns: ((.[2] - .[1]) * 1e9), most_ns: ((.[3] - .[0]) * 1e9), from: .[0], by: .[1] }')
  await_recording profile_has ".duration_ns > ([${4:-0} * 1e9, $(kvmprof report profile --format json 2>/dev/null | jq .duration_ns) + 2e9] | max)"
  finish_recording
  echo "$stdout"
}

throttle_vcpu() {
  undo_on_host 'virsh schedinfo vm1 --live --set vcpu_quota=-1'
  host virsh schedinfo vm1 --live --set vcpu_quota="$1" >/dev/null
}

# pin_threads vcpupin|emulatorpin|iothreadpin ARGUMENT...: the last is the CPUs.
pin_threads() {
  undo_on_host "virsh $1 vm1 ${*:2:$#-2} \$(cat /sys/devices/system/cpu/online) --live"
  host virsh -q "$1" vm1 "${@:2}" --live
}

# write_now_and_then [DISK]: about 15 times a second.
write_now_and_then() {
  guest --background "while :; do head -c 4096 /dev/zero; sleep 0.06; done |
    dd of=/dev/${1:-vda} bs=4k iflag=fullblock oflag=direct" >/dev/null
}

# start_bare_qemu NAME BOOT-CODE QEMU-OPTION...: on the host, without libvirt. Its firmware is that
# machine code, as printf spells it. Sets $qemu.
start_bare_qemu() {
  # shellcheck disable=SC2059
  printf "$2" >"$1.rom"
  truncate --size 65520 "$1.rom"
  printf '\xe9\x0d\x00' >>"$1.rom"
  truncate --size 65536 "$1.rom"
  host qemu-system-x86_64 -nodefaults -display none -m 16 -daemonize -pidfile "/tmp/$1.pid" \
    -name "$1,debug-threads=on" -bios "$1.rom" "${@:3}"
  qemu=$(host cat "/tmp/$1.pid")
  undo_on_host "kill -9 $qemu"
}

readonly SPINNING='\xeb\xfe' HALTING='\xf4\xeb\xfd'
export SPINNING HALTING

swap_guest_out() {
  spoil_guest
  undo_on_host "virsh destroy vm1; swapoff $IMAGES/swap; rm $IMAGES/swap"
  host "fallocate -l 512M $IMAGES/swap && chmod 600 $IMAGES/swap && mkswap -q $IMAGES/swap &&
    swapon $IMAGES/swap"
  # cgroup v1 refuses a limit until it has swapped enough out, so the guest is still at rest here.
  assert_eventually host virsh memtune vm1 --live --hard-limit 120M
  load_kernel sweep
}
