# shellcheck shell=bash disable=SC2016,SC2154
# `record --all`, on QEMUs with no guest.

readonly IN_MAIN_LOOP='^[^;]+;\[idle\];_start;.*;main_loop_wait;.*ppoll'

# Reading a profile that is still being written takes a CPU, so each is read only as it grows.
await_vm() {
  choose_vm "$TAG$1"
  await_recording profile_has "$2"
}

test_25_vms_and_none_spoils_another() {
  local -A pids
  local name
  for name in calm{1..20} killed stopped; do
    start_qemu "$name"
    pids[$name]=$qemu
  done
  start_spinning_qemu spin
  pids[spin]=$qemu
  start_unruly_qemu unruly
  pids[unruly]=$qemu
  kill -STOP "${pids[stopped]}"
  trap 'kill -KILL ${pids[stopped]}; trap - RETURN' RETURN

  start_recording_all kvmprof record --all
  await_vm killed '.duration_ns > 1e9'
  kill -KILL "${pids[killed]}"
  assert_eventually grep -q "^all/${TAG}killed-" saved
  start_qemu late
  pids[late]=$qemu
  for name in late stopped unruly; do
    await_vm "$name" '.duration_ns > 1e9'
  done
  await_vm spin '.samples > 20'
  kill "${pids[unruly]}" "${pids[spin]}"
  finish_recording_all

  assert_equal "$(grep -c "^all/$TAG" saved)" 25 "the number of profiles"
  for name in "${!pids[@]}"; do
    choose_vm "$TAG$name"
    kvmprof report profile --no-inline --format json >"$name.json"
    assert_json "$name.json" '.target.pid == $pid and any(.budget[]; .tid == $pid and .wall_ns > 0) and
      all(.gaps[]; .id | IN("sums", "file-unfinished", "waits") | not)' --argjson pid "${pids[$name]}"
  done
  for name in calm{1..20} late; do
    choose_vm "$TAG$name"
    has_stack "$IN_MAIN_LOOP" --view wait --no-inline || fail "$name has no stack in its main loop"
    assert_json "$name.json" '[.gaps[].id] == ["guest-tcg"] and
      all(.lost | to_entries[]; .value == 0 or (.key | test("^host-wide-"))) and
      all(.budget[]; .name | test("^(qemu-system|call_rcu|CPU 0/TCG|worker)"))'
  done
  assert_json killed.json '.facts["recording.ended_by"] == "vm-stopped"'
  assert_json stopped.json '.samples == 0 and all(.budget[]; .blocked_ns == .wall_ns)'
  assert_json spin.json '.threads[0].role == "vcpu"'
  for name in calm1 late killed stopped spin unruly; do
    assert_sums_hold "all/$TAG$name"-[0-9]*
  done
  assert_lacks "$(kvmprof report "all/${TAG}unruly"-* --no-inline --view wait)" $'\033'
}

test_more_vms_take_no_more_hooks() {
  local n_for_one name
  start_qemu first
  start_recording_all kvmprof record --all
  await_vm first '.duration_ns > 0'
  n_for_one=$(count_bpf_objects "$recording")
  for name in second third; do
    start_qemu "$name"
    await_vm "$name" '.duration_ns > 0'
  done
  assert_at_least "$n_for_one" 10 "the number of BPF objects and perf events"
  assert_equal "$(count_bpf_objects "$recording")" "$n_for_one" "their number for three VMs"
  finish_recording_all
}

test_without_bpf_samples_are_still_taken() {
  start_spinning_qemu spin
  start_recording_all setpriv --bounding-set -bpf,-sys_admin kvmprof record --all
  await_vm spin '.samples > 20'
  start_qemu late -bios spin.rom
  await_vm late '.samples > 20'
  finish_recording_all
  read_profile
  assert_json report.json '.budget == null and any(.gaps[]; .id == "waits")'
  assert_stack '^CPU 0/TCG;'
}

test_user_without_root_gets_their_own_qemus_stacks() {
  local as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
  (($(</proc/sys/kernel/perf_event_paranoid) <= 2)) || skip 'kernel.perf_event_paranoid is above 2'
  write_spinning_rom
  "${as_nobody[@]}" qemu-system-x86_64 -nodefaults -display none -m 16 -name "${TAG}own" -bios spin.rom &
  start_recording_all "${as_nobody[@]}" kvmprof record --all
  await_vm own '.samples > 20'
  kill -INT "$recording"
  wait "$recording" || grep -q 'No permission' messages
  read_profile
  assert_json report.json '.layers["host-user"] > 20'
}

test_full_folder_ends_the_recording() {
  start_qemu first
  mkdir all
  # The mount ends with its namespace.
  assert_status 1 unshare --mount sh -c 'mount -t tmpfs -o size=64k full all && cat /dev/zero >all/filler
    kvmprof record --all -o all; status=$?; ls all; exit $status'
  assert_contains "$stderr" 'give another folder with -o'
  assert_equal "$stdout" filler
}

# The pause is known only as a fact about the whole recording.
test_range_after_a_stop_has_no_pause() {
  start_qemu stopped
  kill -STOP "$qemu"
  launch_recorder kvmprof record --pid "$qemu" -o profile
  await_recording profile_has '.findings[0].id == "vm-paused" and .loss.stopped_ns > 2e9'
  kill -CONT "$qemu"
  await_recording profile_has '.budget | all(.idle_ns > 4e9)'
  finish_recording
  assert_json report.json 'any(.findings[]; .id == "vm-stalled") and all(.findings[]; .id != "vm-paused") and
    (.loss.stopped_ns - (.budget[] | select(.role == "vcpu").blocked_ns) | fabs) < 0.3e9'
  read_profile --time "$(jq '.duration_ns / 1e9 - 3 | floor' report.json),"
  assert_json report.json '.findings | all(.id | test("^vm-") | not)'
}

test_timed_recording_goes_to_the_working_directory() {
  start_qemu '../odd name'
  start_qemu twin
  start_qemu twin
  assert_status 0 kvmprof record --all --duration 1
  assert_equal "$(sort <<<"$stdout")" "$(printf '%s\n' *.kvmprof | sort)" "the list of profiles"
  assert_equal "$(grep -c "^$TAG" <<<"$stdout")" 3 "the number of profiles"
  assert_equal "$(stat -c %a "$TAG"*.kvmprof | sort -u)" 600 "their mode"
}

test_timed_recording_waits_for_a_vm_that_was_starting() {
  local slow recorder
  start_qemu prompt
  mkfifo settings
  qemu-system-x86_64 -nodefaults -display none -m 16 -name "${TAG}slow" -readconfig settings &
  slow=$!
  assert_eventually grep -q qemu-system "/proc/$slow/comm"
  kvmprof record --all --duration 1 >saved &
  recorder=$!
  assert_eventually grep -q "^${TAG}prompt-" saved
  : >settings
  wait "$recorder"
  assert_matches "$(<saved)" "^${TAG}slow-"
}

test_bad_usage() {
  assert_error 2 'takes every VM, so name none' record --all --pid 1
  assert_error 2 'takes every VM, so name none' record --all vm1
  assert_error 2 'are for one VM' record --all --journal journal
  assert_error 2 'are for one VM' record --all --guest-symbols qemu-ga
  echo mine >file
  assert_error 1 file record --all -o file
  assert_equal "$(<file)" mine
  assert_error 1 'make the folder above it first' record --all -o no/such
  assert_error 1 'give another file with --journal' record --pid $$ --journal file
  assert_error 2 'name the same file' record --pid $$ --journal twice -o twice
}

count_reads() {
  sed -n 's/^syscr: //p' "/proc/$1/io"
}

# A slower machine makes fewer of these reads, and never more.
test_recorder_sleeps_while_it_has_no_vm() {
  local before start
  start_qemu only
  start_recording_all kvmprof record --all
  await_vm only '.duration_ns > 0'
  kill "$qemu"
  assert_eventually grep -q "^all/${TAG}only-" saved
  before=$(count_reads "$(<pid)") start=$SECONDS
  sleep 2
  assert_at_most $((($(count_reads "$(<pid)") - before) / (SECONDS - start + 1))) 3000 'reads a second'
  finish_recording_all
}
