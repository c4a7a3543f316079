# shellcheck shell=bash disable=SC2154
# Journals from the lab, recorded again in milliseconds and held to tests/replay/expected.sh.

check_journal() {
  replay "$TOP/tests/replay/$1.journal" >profile
  jq --arg name "$1" '.[$name]' "$TOP/tests/replay/truths.json" >truth.json
  read_profile
  assert_sums_hold profile
  check_recording "$1"
}

test_budget() { check_journal budget; }
test_ports() { check_journal ports; }
test_storm() { check_journal storm; }
test_thinned_exits() { check_journal thinned_exits; }
test_thinned_samples() { check_journal thinned_samples; }
test_host_interrupts() { check_journal host_interrupts; }
test_fast_path() { check_journal fast_path; }
test_throttled() { check_journal throttled; }
test_queue() { check_journal queue; }
test_hung_worker() { check_journal hung_worker; }
test_stopped() { check_journal stopped; }
test_requests() { check_journal requests; }
test_synchronous_pair() { check_journal synchronous_pair; }
test_native_aio() { check_journal native_aio; }
test_slow_disk() { check_journal slow_disk; }
test_overloaded_pgbench() { check_journal overloaded_pgbench; }
test_overloaded_fio() { check_journal overloaded_fio; }
test_guest_counts() { check_journal guest_counts; }
test_polling() { check_journal polling; }
test_lvm() { check_journal lvm; }
test_runtimes() { check_journal runtimes; }
test_intel_programs() { check_journal intel_programs; }
test_pgbench_programs() { check_journal pgbench_programs; }
test_counters() { check_journal counters; }
test_debian_linked_wait() { check_journal debian_linked_wait; }
test_fickle() { check_journal fickle; }
test_uefi() { check_journal uefi; }
test_pe_system() { check_journal pe_system; }
test_pe_system_on_intel() { check_journal pe_system_on_intel; }
test_pe_idle() { check_journal pe_idle; }
test_no_btf() { check_journal no_btf; }
test_net_counts() { check_journal net_counts; }
test_net_senders_vhost() { check_journal net_senders_vhost; }
test_net_senders_qemu() { check_journal net_senders_qemu; }
test_net_receiver() { check_journal net_receiver; }
test_net_multiqueue() { check_journal net_multiqueue; }
test_net_plugged() { check_journal net_plugged; }

list_triage_rows() {
  tail -n +2 "$TRIAGE_TABLE" | cut -f1
}

# Prints each fault beside what was found. Every row must be right.
test_triage_table() {
  local name
  for name in $(list_triage_rows); do
    if has_check "$name"; then
      check_journal "$name"
    else
      replay "$TOP/tests/replay/$name.journal" >profile
      kvmprof report profile --format json --no-inline >report.json
      assert_json report.json 'all(.gaps[]; .id != "sums")'
      assert_triage_row "$name"
    fi
  done
}

test_each_journal_has_a_test() {
  assert_equal "$(basename -s .journal "$TOP"/tests/replay/*.journal | sort)" \
    "$({ sed -n 's/^test_.*{ check_journal \(.*\); }$/\1/p' "${BASH_SOURCE[0]}" && list_triage_rows; } | sort)" \
    "the list of journals"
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
