# shellcheck shell=bash disable=SC2016,SC2154
# `record --all`, on three KVM guests.

prepare() {
  fetch_lab
  guest_kernel 6.12
}

start_other_guest() {
  undo_on_host "kill -CONT \$(cat /run/libvirt/qemu/$1.pid); virsh destroy $1; true"
  lab start "$@"
}

# await_stack NAME REGEX [REPORT-OPTION...]
await_stack() {
  choose_vm "$1"
  await_recording has_stack "${@:2}"
}

# Two guests start late. vm2 floods the host with exits and its agent's channel with noise, and then
# its reader hangs. vm3 has another kernel; it is stopped, and then killed.
test_no_guest_spoils_anothers_profile() {
  local counted
  use_guest
  start_recording_all host kvmprof record --all --max-exit-rate 3000
  counted=$(block_statistics)
  await_stack vm1 '\[guest\]' --view wait
  start_other_guest vm2 --agent-channel
  lab guest vm2 --background kernel-load cpuid flood >/dev/null
  lab guest vm2 --background 'cat /dev/urandom >/dev/vport*p1' >/dev/null
  await_stack vm2 '\[process: flood\];.*\[exit: CPUID\]'
  host "pkill -STOP --newest --parent $(<pid) kvmprof-reader"
  start_other_guest vm3 --kernel 6.12
  lab guest vm3 --background kernel-load zero late >/dev/null
  await_stack vm3 "\[process: late\];${USER_FRAMES}entry_SYSCALL_64.*;read_zero_\[g\]"
  host 'kill -STOP $(cat /run/libvirt/qemu/vm3.pid)'

  choose_vm vm1
  make_known_requests
  host 'kill -KILL $(cat /run/libvirt/qemu/vm3.pid)'
  assert_eventually grep -q '^all/vm3-' saved
  guest --background kernel-load zero after >/dev/null
  await_stack vm1 "\[process: after\];${USER_FRAMES}entry_SYSCALL_64.*;read_zero_\[g\]"
  finish_recording_all
  cat messages

  read_profile
  gain "$counted" "$(block_statistics)" >truth.json
  check_requests
  assert_json report.json '.gaps == [] and all(.lost[]; . == 0) and .facts["measured.exits"] == "counted" and
    (.facts["guest.kernel"] | startswith("6.1."))'
  assert_at_least "$(percent io.folded '\[process: dd\]' .)" 90 "the share of I/O time that is dd's"
  assert_equal "$(weight cpu.folded 'process: (flood|late)')" 0 "the samples of other guests"

  choose_vm vm2
  read_profile
  assert_json report.json '.facts["measured.exits"] == "sampled" and .exits[0].reason == "CPUID" and
    .target.paused == null and any(.gaps[]; .id == "guest-reader") and
    .disks[0].write.host.count == 0'
  choose_vm vm3
  read_profile
  assert_json report.json '.facts["recording.ended_by"] == "vm-stopped" and (.facts["guest.kernel"] | startswith("6.12."))'
  assert_json report.json "$VCPU_BUDGET | .blocked_ns > 1e9"
  assert_status 1 is_tainted
}

# libvirt never answers for a stopped QEMU.
test_vm_that_is_stopped_throughout_holds_up_nothing() {
  use_guest
  start_other_guest vm2
  host 'kill -STOP $(cat /run/libvirt/qemu/vm2.pid)'
  write_to_disk
  assert_status 0 host kvmprof record --all --duration 5 -o all
  assert_matches "$(head -n 1 <<<"$stdout")" '^all/vm1-'
  choose_vm vm1
  read_profile
  assert_json report.json '.gaps == [] and .disks[0].write.qemu.count > 0'
  choose_vm vm2
  read_profile
  assert_json report.json 'any(.gaps[]; .id == "libvirt")'
  assert_json report.json "$VCPU_BUDGET | .blocked_ns == .wall_ns"
}
