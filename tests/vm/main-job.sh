# shellcheck shell=bash
# What kvmprof is for, end to end, on one boot of the AMD lab. Nothing here depends on speed.

readonly SYSTEM_CALL='entry_SYSCALL_64[a-z_]*_\[g\];do_syscall_64_\[g\]'
readonly WORKER='clone3?;start_thread;.*;pwrite[v64]*;.*;ext4_file_write_iter_\[k\]'

prepare() {
  host_kernel 6.1
  guest_kernel 6.1
  fetch_consumers
}

# A host with one CPU runs on this machine's own QEMU, whatever its version.
use_main_guest() {
  use_host --cpus 1
  use_guest --agent-channel --net --program "$SUBJECTS/known-chain"
}

test_stacks_lead_from_the_guest_to_the_hosts_disk() {
  local joined="^worker;\[guest\];\[process: dd\];$USER_FRAMES$SYSTEM_CALL;.*;vfs_write_\[g\];.*;\[inferred link\];\[disk: vda\];$WORKER "
  local in_guest="^CPU 0/KVM;\[guest\];\[process: dd\];$USER_FRAMES$SYSTEM_CALL;.*;vfs_write_\[g\]"
  local in_exit='_\[g\];\[exit: [A-Z_]+\];clone3?;start_thread;.*;kvm_cpu_exec;.*;kvm_arch_vcpu_ioctl_run_\[k\]'
  use_main_guest
  write_to_disk
  launch_recorder host kvmprof --domain vm1 --duration 3600s -o profile
  await_recording has_stack "$joined" --view io
  await_recording has_stack "$in_guest"
  await_recording has_stack "$in_exit"
  await_recording has_stack "^worker;$WORKER"
  finish_recording
  echo "$stdout"

  assert_matches "$stdout" '^Whole stacks: '
  assert_contains "$stdout" "Guest kernel $(guest uname -r), with symbols from memory"
  assert_json report.json '.target.name == "vm1" and .target.pid == $pid and
    ["main", "vcpu", "iothread", "worker"] - [.threads[].role] == []' --argjson pid "$(domain_pid)"
  assert_equal "$(weight cpu.folded .)" "$(jq .samples report.json)" "the sum of the stacks"
  assert_lacks "$(<cpu.folded)" unknown
  assert_contains "$stderr" 'Open profile.html'
  assert_status 1 is_tainted
  node "$JS/screenshot.js" profile.html page.png
  PROFILE=profile node "$JS/page-names.test.js"
}

test_requests_are_counted_exactly() {
  use_main_guest
  record_known_requests
  conclude requests "$counted"
}

test_packets_lead_to_their_sender() {
  use_main_guest
  guest --background net-load send 10.0.0.1 9 100 0 0 >/dev/null
  launch_recorder host kvmprof record --domain vm1 -o profile
  await_recording has_stack '^vhost-[0-9]+;\[guest\];\[process: net-load\];.*;udp_sendmsg_\[g\];\[inferred link\];.*;handle_tx_\[k\]' --view net
  finish_recording
  assert_json report.json '.nics | map([.name, .backend, .tx_packets > 0, .guest_counts.tx_packets > 0]) == [["net0", "vhost", true, true]]'
}

test_programs_are_unwound_with_no_agent() {
  local chain='_start_\[u\];__libc_start_main_\[u\];[^;]*_\[u\];main_\[u\];outer_\[u\];inner_\[u\];three_parts_\[u\];spin_\[u\]'
  use_main_guest
  guest --background known-chain split >/dev/null
  launch_recorder host kvmprof record --domain vm1 -o profile
  await_recording has_stack "^CPU 0/KVM;\[guest\];\[process: known-chain\];$chain "
  finish_recording
  assert_json report.json 'any(.processes[]; .name == "known-chain" and .program == "/bin/known-chain")'
}

test_guests_tasks_are_listed_and_sampled() {
  use_main_guest
  start_threads standby 2
  list_guest --stacks
  assert_json ps.json '(.processes[] | select(.name == "task-load") | .threads == 3 and .pid == $pid and .state == "S") and
    any(.stacks[]; .waits_for == "lock" and any(.frames[]; . == "stand_by_[u]"))' --argjson pid "$(guest pidof task-load)"
  start_recording
  await_recording has_stack '^lock-wait;\[guest\];\[process: task-load\];.*;stand_by_\[u\];.*flock_\[g\];' --view guest-wait
  await_recording profile_has '.guest_counters.memory_bytes > 0'
  finish_recording
  assert_equal "$(jq .guest_counters.memory_bytes report.json)" "$(read_levels | jq .memory_bytes)" "the guest's memory"
}

test_agent_names_the_guests_programs() {
  use_main_guest
  guest --background kvmprof-agent >/dev/null
  launch_recorder host kvmprof record --domain vm1 --guest-symbols agent -o profile
  await_recording profile_has '.facts["guest.symbols"] == "agent (virtio-serial)"'
  guest --background known-chain split >/dev/null
  await_recording has_stack "^CPU 0/KVM;\[guest\];\[process: known-chain\];${USER_FRAMES}spin_\[u\] "
  finish_recording
  assert_json report.json '.facts["guest.kernel"] == $release and
    [.functions[] | select(.name == "spin") | [.layer, .module, .build_id]] == [["guest-user", "known-chain", $id]]' \
    --arg release "$(guest uname -r)" --arg id "$(build_id_of "$SUBJECTS/known-chain")"
  assert_status 1 is_tainted
}
