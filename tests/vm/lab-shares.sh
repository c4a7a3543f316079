# shellcheck shell=bash
# Native tests of shares of time. They need no KVM, but a machine with nothing else to do.

prepare() {
  guest_kernel 6.1
}

test_kept_and_lost_samples_make_up_the_time_run() {
  record_with_losses
  assert_json report.json '.lost.cpu > 1000 and
    ((.samples + .lost.cpu) * 1e6 / .budget[0].running_ns | . > 0.85 and . < 1.1)'
}

test_top_shows_a_spinning_qemu_busy() {
  start_spinning_qemu spin
  kvmprof top --filter "$TAG" --format json -d 1 -n 3 | jq -s . >top.json
  assert_json top.json '.[2].vms[0].qemu_ns_per_s > 5e7'
}

test_workers_spend_their_time_writing() {
  use_native_guest
  write_to_disk
  record_at_least 2000 2 kvmprof record --pid "$QEMU_PID" -F 1999
  kvmprof report profile --format folded --role worker >worker.folded
  assert_at_least "$(percent worker.folded '^[^;]+;clone3;.*;pwritev?;.*;vfs_writev?_\[k\]' .)" 10
  "$SUBJECTS/unwind-oracle" "$QEMU_PID" 200 >oracle.json
  assert_json oracle.json '.differing == 0 and .whole >= .samples / 15'
}

test_brief_threads_get_their_share() {
  start_subject brief "$SUBJECTS/elusive-load"
  record_until '.budget | map(.running_ns) | add > 8e9' kvmprof record --pid "$subject"
  assert_near "$(percent cpu.folded ';large_part' ';(small|large)_part')" 75 10 "the workers' share"
}

test_no_rate_keeps_step_with_a_periodic_load() {
  local rate
  for rate in 99 100 250 1000; do
    start_subject "$rate" "$SUBJECTS/elusive-load"
    record_at_least 1000 3 kvmprof record --pid "$subject" -F "$rate"
    kill "$subject"
    assert_near "$(percent cpu.folded ';small_part' ';(small|large)_part')" 25 20 "the part at $rate Hz"
  done
}
