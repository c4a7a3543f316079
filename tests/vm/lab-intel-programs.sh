# shellcheck shell=bash
# Real programs where the guest's RSP stays in the CPU. Bochs is too slow for systemd, so they run in
# the small guest, from Debian's disk.

time_limit=2700

prepare() {
  install_packages intel
  fetch_lab
  debian_programs
}

# record_graded_on_intel SECONDS. That host's clock counts instructions, and its files can't be
# watched from outside.
record_graded_on_intel() {
  assert_status 0 host "$(kvmprof_with_reader "$GRADER/dumping-reader")" record --domain vm1 \
    -F 199 --duration "$1" -o profile --journal journal
  read_profile
  assert_json report.json '.facts["host.isa"] == "vmx"'
  grade_walks
}

use_intel_guest() {
  use_host --vendor intel --images debian
  use_debian_disk
}

test_redis_and_python_without_rsp_on_amd() {
  use_debian_disk
  load_redis
  load_python
  record_graded 500 'redis-server python3' --guest-stacks search
  assert_graded redis-server 400 90 0.5
  assert_graded python3 400 90 0.5
}

test_redis_and_python() {
  use_intel_guest
  load_redis
  load_python
  record_graded_on_intel 15
  assert_graded redis-server 400 90 0.5
  assert_graded python3 400 90 0.5
  conclude intel_programs
}

test_held_out_programs() {
  local name
  use_intel_guest
  load_held_out ptx dash systemd-analyze
  start_load 'grep -c root /etc/passwd'
  record_graded_on_intel 15
  for name in ptx dash systemd-analyze; do
    assert_walks "$name" 200 85 100
  done
  assert_graded 'ptx|dash|systemd-analyze' 750 85 0.5

  # A process this brief often ends before the guest's timer comes. Its stack is then cut, but not wrong.
  assert_graded grep 100 25 0.5
}
