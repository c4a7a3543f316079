# shellcheck shell=bash disable=SC2154,SC2016
# --max-overhead, on a storm of waits. A budget that no machine can keep makes it shed all it may.

readonly SHEDS_WAITS='any(.overhead.shed[]; .detail == "waits" and .time_ns >= 4e9)'

# record_storm OPTION...: from its first wait.
record_storm() {
  mkfifo gate
  "$SUBJECTS/storm" waits 16 <>gate >n_waits &
  subject=$!
  assert_eventually grep -qx storm "/proc/$subject/comm"
  launch_recorder kvmprof record --pid "$subject" -o profile --journal journal "$@"
  echo >gate
}

# Most threads' stalls begin with a wait that is passed over.
test_thinned_waits_keep_their_count_their_shares_and_their_stalls() {
  local stalled_s
  record_storm --max-overhead 0.001%
  await_recording profile_has "$SHEDS_WAITS"
  kill -USR1 "$subject"
  assert_eventually test -s n_waits
  await_recording has_stack ';stall;' --view wait
  stalled_s=$(kvmprof report profile --format json --no-inline | jq '.duration_ns / 1e9 + 1 | ceil')
  await_recording profile_has ".duration_ns > ($stalled_s + 2) * 1e9"
  finish_recording

  assert_matches "$(tr -s '\n ' ' ' <<<"$stdout")" 'For its budget of 0.0[0-9]+% it shed detail, keeping as few as .*1 in [0-9]+ short waits'
  assert_near "$(jq '[.waits[] | select(.cause == "read").count] | add' report.json)" "$(<n_waits)" 10 'the count of waits'
  assert_at_least "$(percent wait.folded ';wait_longer;' ';wait_(briefly|longer);')" 55 "the longer waits' share"
  assert_sums_hold profile
  read_profile --time "$stalled_s,$((stalled_s + 1))"
  assert_near "$(weight wait.folded ';stall;await_timer;read;.*;timerfd_read')" 16e6 1 'the stalls in one second'
}

test_nothing_is_shed_without_a_limit() {
  record_storm --max-overhead 0
  await_recording profile_has '.duration_ns > 3e9'
  finish_recording
  assert_json report.json '.overhead | .shed == [] and .allowed_ns == null and .bpf_ns > 0'
}

test_budget_is_a_share_of_the_vms_cpus() {
  start_qemu small
  record_until '.duration_ns > 2e9' kvmprof record --pid "$qemu"
  assert_near "$(jq '100 * .overhead.allowed_ns / .duration_ns' report.json)" 1 1 "the budget of one vCPU"
}

test_bad_budgets_are_refused() {
  local value
  for value in -1 101 nan lots '1,5' '1%%' ''; do
    assert_error 2 "--max-overhead can't be '$value'; give a percentage" record --pid $$ --max-overhead "$value"
  done
}
