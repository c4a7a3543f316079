# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# Loads on a host that is well, which must get no fault of the host's; and the Debian guest's faults.

# With an empty cache, the first test of the Debian guest boots it.
time_limit=1800

prepare() {
  fetch_lab
  debian_image
}

test_idle_guest() {
  use_guest
  diagnose idle
  assert_contains "$stdout" 'Nothing stands out. Checked: '
  assert_contains "$stdout" 'Share of each'
}

test_occasional_writer() {
  use_guest
  write_now_and_then
  diagnose occasional_writer
  assert_json report.json '.disks[0].write.host.count > 0'
}

test_steady_writer() {
  use_guest
  write_to_disk
  diagnose steady_writer
  assert_json report.json '.disks[0].write.host.count > 0'
}

test_bursts_of_work() {
  use_guest
  guest --background 'while :; do timeout 1 kernel-load user; sleep 2; done' >/dev/null
  diagnose bursts
}

test_busy_guest() {
  use_guest
  guest --background dd if=/dev/zero of=/dev/null bs=1M >/dev/null
  diagnose guest_busy
}

# A guest that serves requests is woken while KVM polls, which is what that is for.
test_polling_that_succeeds() {
  use_guest
  undo_on_host 'echo 200000 >/sys/module/kvm/parameters/halt_poll_ns'
  host 'echo 10000000 >/sys/module/kvm/parameters/halt_poll_ns'
  load_kernel naps
  diagnose useful_polling
  assert_json report.json "$VCPU_BUDGET | .halt_polling_ns > 0.25 * .wall_ns"
}

test_limits_that_are_not_hit() {
  use_guest
  throttle_vcpu 90000
  undo_on_host 'virsh blkdeviotune vm1 vda --live --total-iops-sec 0'
  host virsh -q blkdeviotune vm1 vda --live --total-iops-sec 1000
  write_now_and_then
  diagnose slack_limits
}

test_guest_that_idles_by_polling() {
  use_guest --append idle=poll
  guest --background 'while :; do timeout 1 kernel-load user; sleep 1; done' >/dev/null
  diagnose idle_poll
  assert_json report.json "$VCPU_BUDGET | .idle_ns < 0.1 * .wall_ns"
}

test_nameless_guest_with_cpu_pm() {
  use_host
  lab stop vm1
  start_bare_qemu resting "$HALTING" -accel kvm -cpu host -overcommit cpu-pm=on
  target=(--pid "$qemu")
  diagnose cpu_pm
  assert_json report.json "$VCPU_BUDGET | .guest_ns > 0.5 * .wall_ns"
}

test_idle_vm_on_tcg() {
  use_host
  start_bare_qemu resting "$HALTING" -accel tcg
  target=(--pid "$qemu")
  diagnose idle_tcg
}

test_idle_debian() {
  use_debian_guest
  diagnose debian_idle
}

test_redis_at_ease() {
  use_debian_guest
  guest --background redis-cli -r -1 -i 0.05 incr counter >/dev/null
  # A guest that has just been resumed is busy with PostgreSQL's upkeep.
  assert_eventually uses_under 40
  diagnose debian_redis
}

run_pgbench() {
  local written
  written=$(block_statistics sda | jq .wr_req)
  guest --background pgbench --no-vacuum --time 3600 "$@" >/dev/null
  assert_eventually has_written_more sda "$written"
}

# Prints pgbench's transactions a second.
measure_pgbench() {
  guest pgbench --no-vacuum --client 2 --time 15 | sed -n 's/^tps = \([0-9.]*\).*/\1/p'
}

# The host hasn't mapped a resumed guest's free RAM, so a cold database or khugepaged is a true loss.
test_pgbench_at_ease() {
  use_debian_guest
  guest "echo never >$THP/enabled"
  guest 'find /var/lib/postgresql -path "*/base/*" -type f -exec cat {} + >/dev/null'
  measure_pgbench >/dev/null
  run_pgbench --rate 2
  assert_eventually uses_under 40
  diagnose debian_pgbench
}

# The emulated host can't keep up with it, but nothing is wrong inside the guest.
test_pgbench_flat_out() {
  use_debian_guest
  run_pgbench --client 2
  record_briefly profile
  conclude debian_pgbench_flat_out
}

test_pgbench_under_a_quota() {
  use_debian_guest
  run_pgbench --client 2
  throttle_vcpu 15000
  diagnose debian_throttled
}

test_pgbench_that_is_stopped() {
  use_debian_guest
  run_pgbench --rate 2
  record_stall 4 "kill -STOP $(domain_pid)" "kill -CONT $(domain_pid)"
  conclude debian_stopped "$timed"
}

test_pgbench_on_a_frozen_file_system() {
  use_debian_guest
  run_pgbench --rate 4
  record_stall 4 "fsfreeze --freeze $IMAGES" "fsfreeze --unfreeze $IMAGES"
  conclude debian_frozen "$timed"
}

# On two emulated CPUs, kvmprof does slow it, and has to say so.
test_pgbench_beside_kvmprof() {
  local alone recorded
  use_host
  use_guest --debian --no-agent --no-qemu-ga
  measure_pgbench >/dev/null
  measure_pgbench >/dev/null
  start_recording
  recorded=$(measure_pgbench)
  finish_recording
  echo "$stdout"
  alone=$(measure_pgbench)
  echo "pgbench made $alone transactions a second, and $recorded while it was recorded."
  assert_at_most "$recorded" "$(jq -n "0.85 * $alone")" "the rate while it is recorded"
  conclude debian_overhead
}
