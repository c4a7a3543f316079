# shellcheck shell=bash disable=SC2016
# Recordings into the file `profile` that last until something has happened, however long that takes.

# launch_recorder [host] COMMAND...: returns once the recording has begun. COMMAND has `-o profile`.
launch_recorder() {
  recorder_machine=()
  [[ $1 != host ]] || { recorder_machine=(host) && shift; }
  rm -f profile journal
  LAB_TIMEOUT=0 "${recorder_machine[@]}" sh -c 'echo $$ >pid; exec "$@"' sh "$@" >summary 2>messages &
  recording=$!
  await_recording test -s profile
}

# start_recording OPTION...: of vm1.
start_recording() {
  launch_recorder host kvmprof record --domain vm1 -o profile --journal journal "$@"
}

# The reports that COMMAND makes would take the lab's CPUs, so it runs only for a new chunk, and for a
# fifth of the time at most.
succeeds_on_growth() {
  local size began_us=${EPOCHREALTIME//[!0-9]/}
  kill -0 "$recording" 2>/dev/null || fail "the recording ended before '$*': $(cat summary messages)"
  size=$(stat -Lc %s profile 2>/dev/null) && [[ $size != "$size_seen" ]] || return
  size_seen=$size
  "$@" || { sleep "$((4 * (${EPOCHREALTIME//[!0-9]/} - began_us)))e-6" && false; }
}

# await_recording COMMAND...: until it succeeds.
await_recording() {
  local size_seen=''
  assert_eventually succeeds_on_growth "$@"
}

# Presses Ctrl-C, leaves what kvmprof printed in $stdout and $stderr, and reads the profile.
finish_recording() {
  "${recorder_machine[@]}" kill -INT "$(<pid)"
  wait "$recording" || fail "kvmprof ended with $?: $(cat summary messages)"
  stdout=$(<summary) stderr=$(<messages)
  [[ ! -e journal ]] || assert_journal_replays
  read_profile
}

replay() {
  "$BUILD_DIR/tests/replay/replay" "$@"
}

assert_journal_replays() {
  replay journal | cmp - profile || fail "the journal gives another profile"
}

keep_journal() {
  local truths=$TOP/tests/replay/truths.json
  { head -c 8 journal && tail -c +9 journal | zstd -d | zstd -19 --long=24; } >"$TOP/tests/replay/$1.journal"
  jq --sort-keys --arg name "$1" '.[$name] = input | del(.[] | nulls)' "$truths" truth.json >truths.json
  cp truths.json "$truths"
}

has_check() {
  declare -F "check_$1" >/dev/null
}

# check_recording NAME: holds it to its row in the triage table, or to check_NAME, or to both.
check_recording() {
  local has_row=no
  if find_triage_row "$1" >/dev/null; then
    has_row=yes
    assert_triage_row "$1"
  fi
  if [[ $has_row == no ]] || has_check "$1"; then
    "check_$1"
  fi
}

# conclude NAME [TRUTH]: checks `profile`, and can keep its journal. TRUTH is a jq expression, for truth.json.
conclude() {
  jq -n "${2:-null}" >truth.json
  assert_journal_replays
  read_profile
  check_recording "$1"
  [[ ${KEEP_JOURNALS:-} != yes ]] || keep_journal "$1"
}

# gain BEFORE AFTER: of each number in two JSON objects.
gain() {
  jq -nc --argjson before "$1" "($2) | with_entries(.value -= \$before[.key])"
}

# record_until EXPRESSION [host] KVMPROF-COMMAND...: as profile_has takes it.
record_until() {
  launch_recorder "${@:2}" --duration 3600s -o profile
  await_recording profile_has "$1"
  finish_recording
}

# record_at_least N-SAMPLES SECONDS [host] KVMPROF-COMMAND...
record_at_least() {
  record_until ".samples >= $1 and .duration_ns >= $2 * 1e9" "${@:3}"
}

# Stops the recorder while its subject has 2,000 ticks, which no buffer holds.
record_with_losses() {
  start_subject split
  launch_recorder kvmprof record --pid "$subject" -F 1000 -o profile
  await_recording profile_has '.samples > 0'
  kill -STOP "$recording"
  assert_eventually has_run_until "$subject" $(($(cpu_ticks "$subject") + 200))
  kill -CONT "$recording"
  finish_recording
}

# Prints the time that vm1's vCPUs have run and queued, as their kernel counts them.
read_schedstat() {
  host "for tid in $(vcpu_tid | xargs); do cat /proc/\$tid/schedstat; done" |
    jq -Rnc '[inputs / " " | map(tonumber)] | { running_ns: map(.[0]) | add, run_queue_ns: map(.[1]) | add }'
}
