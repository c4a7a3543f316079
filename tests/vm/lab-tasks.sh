# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# The small guest from the inside: on every kernel, with crowds of threads, and when it is hung.

prepare() {
  fetch_lab_with_all_kernels
}

check_tasks() {
  start_threads parked 3
  assert_processes_agree
  assert_stacks_agree
  record_lock_waits flock
}

# check_inside KERNEL
check_inside() {
  use_guest --kernel "$1"
  mount_cgroups
  check_tasks
  jq -n "$waited" >truth.json
  check_file_lock
  load_every_counter
  jq -n "$counted" >truth.json
  check_counters
}

test_linux_5_10() { check_inside 5.10; }
test_linux_6_1() { check_inside 6.1; }
test_linux_7_3() { check_inside 7.3; }

test_linux_6_12() {
  check_inside 6.12
  conclude counters "$counted"
}

# It is built without pressure, swap, cgroups and file locks.
test_kernel_that_keeps_little() {
  use_guest --kernel frame-pointer
  start_threads parked 3
  assert_processes_agree
  assert_stacks_agree
  record_briefly profile
  read_profile
  assert_json report.json '(.guest_counters | .memory_bytes > 0 and .memory_some_ns == null and .balloon_bytes == null and .cgroups == [])
    and .guest_waits.covered_ns > 0 and all(.gaps[].id; startswith("guest-") | not)'
}

test_file_lock() {
  use_guest
  record_lock_waits flock
  conclude file_lock "$waited"
}

test_pool_and_standbys_are_no_fault() {
  use_guest
  start_threads parked 50
  guest --background task-load standby 4 >/dev/null
  diagnose standbys
}

# They queue, and the report says so, but they have asked for no more than what is spare.
record_lowest_priority() {
  # All are in one session, since a kernel with autogroups shares the CPU evenly between sessions.
  guest --background 'for i in 1 2 3; do kernel-load user meek & renice -n 19 -p $!; done
    exec kernel-load user bold' >/dev/null
  assert_eventually guest pidof bold
  record_briefly profile
  kvmprof report profile --format folded --view guest-wait >guest-wait.folded
  assert_at_least "$(weight guest-wait.folded '^cpu-wait;.*\[process: meek\]')" 12000000 'their wait in us'
}

test_tasks_of_the_lowest_priority_are_not_starved() {
  use_guest
  record_lowest_priority
  conclude lowest_priority
}

test_lowest_priority_on_linux_7_3() {
  use_guest --kernel 7.3
  record_lowest_priority
  read_profile
  assert_triage_row lowest_priority
}

# Its two sleeps have frames of their own in both layers, so a stack that is torn shows.
test_task_that_keeps_running_has_no_wrong_stack() {
  use_guest
  start_threads fickle 4
  start_recording
  await_seconds 15
  finish_recording
  conclude fickle
}

test_few_that_queue_among_thousands() {
  use_guest --memory 512
  start_threads parked 3000
  record_lock_waits mutex
  conclude crowd "$waited"
}

test_equal_stacks_are_grouped() {
  use_guest
  start_threads parked 300
  list_guest --stacks
  assert_json ps.json '.stacks | max_by(.threads | length) | (.threads | length) == 300 and .waits_for == "work"'
}

test_hosts_quota_comes_before_the_queue_that_it_makes() {
  use_guest
  load_kernel user user user
  throttle_vcpu 40000
  record_briefly profile
  conclude throttled_crowd
}

# The iothread would be short of CPUs on the usual host.
test_limit_on_memory() {
  use_host --cpus 4
  use_guest
  mount_cgroups
  make_cgroup small memory.max 16M
  swap_to_disk
  guest --background "$(in_cgroup small 'dd if=/dev/zero of=/dev/null bs=32M')" >/dev/null
  diagnose guest_memory_limit
}

test_balloon_is_named() {
  use_host --cpus 4
  use_guest --balloon virtio --memory 384
  swap_to_disk
  host virsh -q setmem vm1 200M --live
  assert_eventually host "sleep 2; virsh dumpxml vm1 | grep '>204800</currentMemory'"
  guest --background dd if=/dev/zero of=/dev/null bs=160M >/dev/null
  assert_eventually guest 'sleep 2; [ $(sed -n "s/^pswpin //p" /proc/vmstat) -gt 1000 ]'
  record_briefly profile
  conclude ballooned_swapping
}

test_oom_kill() {
  use_guest
  mount_cgroups
  make_cgroup small memory.max 16M
  start_recording
  await_seconds 2
  assert_status 137 guest "$(in_cgroup small 'dd if=/dev/zero of=/dev/null bs=32M count=1')"
  await_seconds 2
  finish_recording
  conclude oom_kill
}

test_paused_guest_is_listed() {
  use_guest
  start_threads standby 2
  undo_on_host 'virsh resume vm1'
  host virsh -q suspend vm1
  list_guest --stacks
  assert_json ps.json 'any(.stacks[]; .waits_for == "lock" and (.threads | length) == 2 and any(.frames[]; . == "stand_by_[u]"))'
  assert_contains "$(host virsh domstate vm1)" paused
  record_briefly profile
  read_profile
  assert_json report.json '[.findings[].id] == ["vm-paused"]'
}

# The kernel spins for ten seconds ahead of each message.
test_soft_lockup() {
  use_guest
  spoil_guest
  guest --background 'sleep 2; sysctl kernel.printk_delay=10000; while :; do echo "<0>spin" >/dev/kmsg; done' >/dev/null
  start_recording
  await_recording profile_has '.findings[0].id == "guest-stuck"'
  finish_recording
  conclude soft_lockup
  list_guest
  assert_json ps.json 'any(.processes[]; .pid == 1)'
  rm "$VERDICTS/guest.jobs"
  lab stop vm1
}

test_panic() {
  use_guest
  spoil_guest
  guest --background 'sleep 2; sysctl kernel.panic=0; echo c >/proc/sysrq-trigger' >/dev/null
  rm "$VERDICTS/guest.jobs"
  assert_eventually host "grep -q 'end Kernel panic' $IMAGES/vm1/console.log"
  diagnose panic
  list_guest --stacks
  assert_json ps.json 'any(.processes[]; .name == "lab-relay" and .state == "S") and any(.processes[]; .name == "sh" and .state == "R")'
  lab stop vm1
}

test_ps_says_why_it_cannot() {
  use_host
  start_bare_qemu firmware "$HALTING" -accel kvm
  assert_status 1 host kvmprof ps --pid "$qemu"
  assert_contains "$stderr" "isn't running 64-bit Linux"
  assert_status 1 host as-user kvmprof ps --pid "$qemu"
  assert_matches "$stderr" 'sudo|root'
}
