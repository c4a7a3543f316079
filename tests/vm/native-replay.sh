# shellcheck shell=bash disable=SC2154
# Journals from the lab, recorded again in milliseconds and held to tests/replay/expected.sh.

check_journal() {
  replay "$TOP/tests/replay/$1.journal" >profile
  jq --arg name "$1" '.[$name]' "$TOP/tests/replay/truths.json" >truth.json
  read_profile
  assert_sums_hold profile
  "check_$1"
}

test_budget() { check_journal budget; }
test_ports() { check_journal ports; }
test_storm() { check_journal storm; }
test_throttled() { check_journal throttled; }
test_hung_worker() { check_journal hung_worker; }
test_stopped() { check_journal stopped; }
test_requests() { check_journal requests; }
test_synchronous_pair() { check_journal synchronous_pair; }
test_native_aio() { check_journal native_aio; }
test_slow_disk() { check_journal slow_disk; }
test_swapping() { check_journal swapping; }
test_overloaded_pgbench() { check_journal overloaded_pgbench; }
test_overloaded_fio() { check_journal overloaded_fio; }
test_guest_counts() { check_journal guest_counts; }
test_hung_request() { check_journal hung_request; }
test_cache_misses() { check_journal cache_misses; }
test_allocation() { check_journal allocation; }
test_misaligned() { check_journal misaligned; }
test_compressed() { check_journal compressed; }
test_encrypted() { check_journal encrypted; }
test_slow_discard() { check_journal slow_discard; }
test_long_chain() { check_journal long_chain; }
test_iothread_bound() { check_journal iothread_bound; }
test_polling() { check_journal polling; }
test_slow_network() { check_journal slow_network; }
test_lvm() { check_journal lvm; }

test_each_journal_has_a_test() {
  assert_equal "$(basename -s .journal "$TOP"/tests/replay/*.journal | sort)" \
    "$(sed -n 's/^test_.*{ check_journal \(.*\); }$/\1/p' "${BASH_SOURCE[0]}" | sort)" "the list of journals"
}

# Each second reaches the journal just ahead of the profile.
test_journal_of_a_killed_recorder_replays() {
  start_subject split
  launch_recorder kvmprof record --pid "$subject" -o profile --journal journal
  await_recording profile_has '.duration_ns > 1e9'
  kill -KILL "$recording"
  wait "$recording" || true
  replay journal >replayed
  cmp -n "$(stat -c %s profile)" profile replayed
  assert_sums_hold replayed
}
