# shellcheck shell=bash disable=SC2154,SC2016
# Verdicts that need no KVM: on profiles that the first release called healthy, and on QEMUs here.

# judge_saved NAME OPTION...: writes report.json and report.txt.
judge_saved() {
  kvmprof report "$TOP/tests/unit/data/$1.kvmprof" --no-inline "${@:2}" --format json >report.json
  kvmprof report "$TOP/tests/unit/data/$1.kvmprof" --no-inline "${@:2}" >report.txt
}

# QEMU had SIGSTOP for 6.5 s, from about 19 s.
test_saved_stop() {
  judge_saved stopped
  assert_json report.json '.stalls | length == 1 and (.[0] | .kind == "vm" and .cause == "stop-signal" and
    (.duration_ns - 6.5e9 | fabs) < 0.2e9 and (.start_ns - 19e9 | fabs) < 1e9)'
  assert_json report.json 'any(.findings[]; .id == "vm-stalled") and all(.findings[]; .id != "exit-storm")'
  assert_matches "$(head -n 1 report.txt)" '^Lost: .*stopped for 6.[4-6] s$'
  judge_saved stopped --time 17,27
  assert_json report.json '[.findings[].id][0] == "vm-stalled" and all(.findings[].id; test("exit|storage|flush|main") | not)'
  judge_saved stopped --time 30,50
  assert_json report.json '.stalls == [] and .loss.stopped_ns == 0'
}

# One write was in flight throughout, behind io.max.
test_saved_hung_write() {
  judge_saved hung-write
  assert_json report.json '[.findings[].id] == ["disk-hung"] and .loss.request_ns > 7.9e9 and
    (.stalls | length == 1 and (.[0] | .who == "disk vda" and .cause == "io-limit" and (.ended | not)))'
  assert_json report.json '.findings[0] | (.command | test("254:0 wbps=max.* > ")) and (.undo | test("254:0 wbps=1000.* > "))'
  assert_lacks "$(<report.txt)" 'served no disk request'
}

# In both, the vCPUs queued for over 60% of the time, much of it behind kvmprof.
test_saved_starving() {
  local name
  for name in starved pgbench; do
    judge_saved "$name"
    assert_json report.json '.loss.no_cpu_ns > 0.6 * .loss.vcpu_wall_ns and any(.findings[]; .id == "profiler-overhead") and
      all(.findings[].id; IN("profiler-overhead", "cpu-contention"))'
    assert_json report.json '.overhead | .recorder_ns == null and .bpf_ns == null and .queued_ns > 0'
  done
}

test_what_a_release_lacked_is_listed() {
  judge_saved qcow2-allocated
  assert_json report.json '.verdict == "healthy" and
    ["own-cost", "lock-holders", "guest-requests"] - [.checks[] | select(.done or .important | not).id] == []'
  assert_matches "$(xargs -d '\n' <report.txt | tr -s ' ')" "Nothing stands out.*Not checked: kvmprof's own cost"
}

test_stop_signal_here() {
  start_qemu stopped -accel tcg
  launch_recorder kvmprof record --pid "$qemu" -o profile
  await_recording profile_has '.duration_ns > 1e9'
  kill -STOP "$qemu"
  await_recording profile_has '.loss.stopped_ns > 2e9'
  kill -CONT "$qemu"
  await_recording profile_has 'any(.stalls[]; .kind == "vm" and .ended)'
  finish_recording
  assert_matches "$(head -n 1 <<<"$stdout")" '^Lost: .*stopped for'
  assert_matches "$stdout" '^[0-9]\. vm-stalled: '
  assert_json report.json '.overhead | .recorder_ns > 0 and .bpf_ns > 0'
}
