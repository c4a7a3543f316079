# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# The Debian guest from the inside, with no agent: its processes, its counters, its waits and its faults.

# With an empty cache, the first test boots it.
time_limit=1800

prepare() {
  fetch_lab
  debian_image
}

# procps leaves the root cgroup out, and has a dash for a task that is running.
run_ps() {
  guest ps -e --no-headers -o pid,ppid,uid,s,nlwp,times,rss,comm:64,wchan:64,cgroup:200 |
    awk '{ $9 = $9 == "-" ? 0 : $9; $10 = $10 == "-" ? "/" : substr($10, 4); print }'
}

test_ps_agrees_with_the_guests() {
  use_debian_guest
  assert_processes_agree run_ps
  assert_json ps.json '.stacks == null and all(.processes[]; .arguments == null)'
  assert_stacks_agree
  assert_json ps.json 'any(.stacks[]; .waits_for == "work" and any(.frames[]; . == "CheckpointerMain_[u]"))'

  assert_status 0 host kvmprof ps --pid "$(domain_pid)" --stacks --guest-arguments
  assert_matches "$stdout" '^ +1 +0 +0 S +[0-9.]+ [0-9:]{8} +[0-9]+ systemd +do_epoll_wait +/init.scope /[a-z/]*(init|systemd)'
  assert_matches "$stdout" ' postgres: 15/main: checkpointer$'
  assert_matches "$stdout" '^[0-9]+ threads waiting for work: rcu_gp \(3\), '
  assert_status 1 is_tainted
}

test_time_at_a_lock() {
  use_debian_guest
  record_lock_waits mutex
  conclude debian_mutex "$waited"
}

# They all want one row, and each sleeps while it has it.
test_clients_that_queue_on_a_row() {
  use_debian_guest
  guest 'printf "BEGIN;\nUPDATE pgbench_branches SET bbalance = 1 WHERE bid = 1;\nSELECT pg_sleep(0.5);\nEND;\n" >/tmp/lock.sql'
  guest --background pgbench --no-vacuum --time 3600 --client 6 --file /tmp/lock.sql >/dev/null
  assert_eventually guest '[ $(pgrep -cf "UPDATE waiting") -ge 4 ]'
  assert_eventually uses_under 40
  diagnose debian_row_lock
}

test_quota_of_a_service() {
  use_debian_guest
  guest systemd-run --quiet --unit hog --property CPUQuota=20% kernel-load user
  diagnose debian_guest_quota
  guest systemctl stop hog
}

test_more_tasks_than_vcpus() {
  use_debian_guest
  guest --background 'for i in 1 2 3 4 5 6; do kernel-load user & done; wait' >/dev/null
  assert_eventually guest '[ $(pgrep -c kernel-load) = 6 ]'
  diagnose debian_guest_starved
}

# A task that sleeps on its own request leads on to the worker that serves it.
test_wait_leads_to_the_host() {
  use_debian_guest
  guest --background 'while :; do dd if=/dev/zero of=/dev/vda bs=4k count=60000 oflag=direct,dsync; done' >/dev/null
  start_recording
  await_recording has_stack '^disk-wait;.*\[process: dd\];.*\[inferred link\];\[disk: vda\];.*_\[k\]' --view guest-wait
  await_seconds 3
  finish_recording
  conclude debian_linked_wait
}

test_frozen_file_system() {
  local pid
  use_debian_guest
  spoil_guest
  guest 'mkfs.ext4 -q /dev/vda && mount /dev/vda /mnt && fsfreeze --freeze /mnt'
  guest --background touch /mnt/file >/dev/null
  assert_eventually guest pgrep --runstates D touch
  pid=$(guest pgrep touch)
  record_briefly profile
  kvmprof report profile --view guest-wait --process "$pid" --format folded >touch.folded
  echo "$pid $(grep -oE ';[^;]*_\[g\]' touch.folded | sed 's/_\[g\]$//' | tr -d '\n')" >whole
  assert_equal "$(drop_scheduler whole)" "$(read_kernel_stacks | grep "^$pid ")" "its stack"
  conclude debian_guest_frozen
}

test_counters_agree_with_proc() {
  use_debian_guest
  load_every_counter
  jq -n "$counted" >truth.json
  check_counters
}

test_guest_that_swaps() {
  use_debian_guest
  swap_to_disk
  guest --background python3 -c 'import mmap
memory = mmap.mmap(-1, 640 << 20, mmap.MAP_PRIVATE)
while True:
    for offset in range(0, len(memory), 4096):
        memory[offset] = 1' >/dev/null
  assert_eventually guest 'sleep 3; [ $(sed -n "s/^pswpin //p" /proc/vmstat) -gt 2000 ]'
  diagnose debian_guest_swapping
}
