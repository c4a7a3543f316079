# shellcheck shell=bash disable=SC2154
# top, in a real terminal and without one, on QEMUs that sit still or spin in their firmware.

test_snapshots() {
  start_qemu idle -S
  start_qemu $'\e[2J' -S
  start_spinning_qemu spin
  kvmprof top --filter "$TAG" --sort qemu --format json -d 1 -n 3 | jq -s . >top.json
  assert_json top.json 'length == 3 and (.[2].vms | length == 3)'
  assert_json top.json ".[2].vms[0] | .pid == $qemu and .qemu_ns_per_s > 0 and
    .steal_ns_per_s != null and .guest_ns_per_s == null and .disk_latency_ns == null"

  assert_status 0 kvmprof top --filter "$TAG" --sort name -d 0.2
  assert_equal "$(cut -d' ' -f1 <<<"$stdout" | paste -s)" "VM	$TAG\\x1b[2J	${TAG}idle	${TAG}spin"
  assert_matches "$stdout" 'idle +- +- +0% +0%( +-){6}$'
  assert_equal "$(kvmprof top --pid "$qemu" -d 0.2 | wc -l)" 2 "the lines for one VM"
}

test_overview_sorts_filters_and_follows_vms() {
  start_qemu idle -S
  start_spinning_qemu spin
  open_terminal "kvmprof top -d 0.3 --filter $TAG"
  assert_screen 'Latency\|[^|]*idle[^|]*\|[^|]*spin.*2 VMs, sorted by guest'
  press Right Right
  assert_screen 'spin.*idle.*sorted by qemu'
  press / I d x BSpace Enter
  assert_screen "idle.*1 VM, .*Filter: ${TAG}Id\\|"
  press / BSpace BSpace Enter

  kill "$qemu"
  start_qemu newcomer -S
  assert_screen '^[^|]*\|[^|]*idle[^|]*\|[^|]*newcomer[^|]*\|\|'

  terminal resize-window -x 20 -y 2
  terminal resize-window -x 120 -y 40
  assert_screen 'newcomer[^|]*\|{36}2 VMs[^|]*\|Up/Down'
  press q
  assert_screen 'status 0'
}

test_one_vm_is_opened_and_saved() {
  start_qemu idle -S
  start_spinning_qemu spin
  open_terminal "kvmprof top -d 0.3 --filter $TAG --sort name"
  assert_screen '2 VMs'
  press Down Enter
  assert_screen "spin \\(pid $qemu\\): [1-9][0-9,]* sample.*TCG"
  kill "$qemu"
  assert_screen 'The VM has stopped'
  press s
  assert_screen 'Saved .*\.kvmprof'
  kvmprof report ./*.kvmprof --format json >report.json
  assert_json report.json '.samples > 0 and all(.gaps[]; .id | startswith("file-") | not)'
  press Escape
  assert_screen '1 VM,'
}

test_bad_usage() {
  assert_status 2 kvmprof top --sort colour
  assert_contains "$stderr" latency
  assert_status 2 kvmprof top -d 0
  assert_status 1 kvmprof top --pid $$
  assert_contains "$stderr" 'is not QEMU'
  open_terminal 'TERM=dumb kvmprof top'
  assert_screen "terminal of type 'dumb'.*status 1"
}
