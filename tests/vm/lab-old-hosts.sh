# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# Hosts with an old kernel, with cgroup v1, in lockdown, or whose kernel refuses a BPF program.

prepare() {
  fetch_lab
  old_kvm_btf
}

# Linux 5.10 has the memory slots of 5.15, and like RHEL 8 it has no BTF for its modules.
use_old_host() {
  use_host --kernel 5.10 --cpus 1
}

# Secure Boot gives a host this lockdown.
use_locked_host() {
  use_host --cgroups 1 --append lockdown=integrity
}

# assert_slots_are_found [BTF-FILE]
assert_slots_are_found() {
  assert_status 0 host "$SUBJECTS/find-slots" "$@"
  assert_matches "$stdout" '^[0-9]{4} of 12000 addresses were in a slot$'
}

test_slots_in_an_array() {
  use_old_host
  assert_slots_are_found "$(old_kvm_btf)/kvm.btf"
}

test_old_kernel_is_told_the_truth() {
  use_old_host
  use_guest --agent
  host kvmprof doctor --domain vm1 --format json >doctor.json
  assert_json doctor.json '[.checks[] | select(.id | IN("btf", "waits", "guest-stacks", "io", "io-guest"))] |
    length == 5 and all(.state == "gap" and .command == null and (.remedy | test("^Upgrade the host .* 5.15 ")))'
  host as-user kvmprof doctor --format json >doctor.json
  assert_json doctor.json '[.checks[] | select(.id | IN("btf", "bpf", "tracepoints"))] |
    length == 3 and all(.state == "gap" and (tostring | contains("sudo") | not))'
}

test_old_kernel_gives_flat_samples() {
  use_old_host
  use_guest --agent
  guest --background 'cat /dev/zero >/dev/null' >/dev/null
  start_recording
  await_recording has_stack 'clear_user[a-z_]*_\[g\]'
  finish_recording
  assert_json report.json '.verdict != "healthy" and .facts["guest.stacks"] == "flat" and .budget == null'
  assert_stack ';kvm_arch_vcpu_ioctl_run_\[k\]'
  assert_lacks "$(host dmesg)" 'BUG:'
}

test_slots_in_trees() {
  use_locked_host
  assert_slots_are_found
}

# record_despite PROGRAM...: the kernel seems to refuse those, which go by their first 15 letters.
record_despite() {
  local IFS='|'
  use_locked_host
  use_guest
  write_to_disk
  record_at_least 300 4 host env LD_PRELOAD="$SUBJECTS/librefuse-bpf.so" REFUSED_BPF="@($*)" \
    kvmprof --domain vm1
  assert_json report.json '.disks[0].write.host.count > 0'
}

# assert_refusals GAP...
assert_refusals() {
  assert_equal "$(jq -r '[.gaps[] | select(tostring | contains("refuses")).id] | sort | join(" ")' report.json)" "$*"
}

test_host_side_needs_no_program_for_the_guest() {
  record_despite kp_sample kp_on_switch_gu kp_after_write_ kp_on_interrupt
  assert_refusals guest-stacks io-guest-spread io-guest-stacks waits-guest
  assert_json report.json '(.exits | length > 0) and .facts["guest.stacks"] == "flat" and
    .facts["guest.symbols"] == "memory" and .disks[0].write.guest.count > 0'
  assert_at_least "$(weight io.folded '\[disk: vda\];clone.*;pwrite')" 1
  assert_equal "$(weight io.folded '\[process: dd\]')" 0
}

test_guest_stacks_and_disks_need_no_scheduler() {
  record_despite kp_on_wakeup
  assert_refusals waits
  assert_stack "\[process: dd\];${USER_FRAMES}entry_SYSCALL_64"
  assert_at_least "$(weight io.folded '\[process: dd\].*\[inferred link\]')" 1
}

test_waits_and_submitters_need_no_ticks_or_exits() {
  record_despite kp_sample kp_on_entry
  assert_refusals exits guest-stacks
  assert_at_least "$(weight wait.folded '_\[g\]')" 1
  assert_at_least "$(weight io.folded '\[process: dd\].*\[inferred link\]')" 1
}

# perf counts the same exits by their tracepoint, over a span that holds top's.
test_top_counts_exits_in_lockdown() {
  use_locked_host
  use_guest
  undo_on_host 'umount /sys/kernel/debug'
  host mount -t debugfs none /sys/kernel/debug
  assert_status 1 host 'cat /sys/kernel/debug/kvm/*-*/exits'
  assert_contains "$stderr" 'not permitted'
  load_kernel user
  host perf stat -a -e kvm:kvm_exit -x, -o counted kvmprof top --format json -d 5 >top.json
  assert_json top.json '.vms[0].exits_per_s / $traced | . > 0.7 and . < 1.4' \
    --argjson traced "$(awk -F, '/kvm_exit/ { print $1 * 2e9 / $4 }' counted)"
}

test_pid_is_as_good_as_the_domain() {
  local command='[.target, .facts["target.libvirt"], .findings[0].command, (.disks[0] | .name, .write.qemu.count > 0)]'
  use_locked_host
  use_guest
  load_kernel user
  write_now_and_then
  throttle_vcpu 20000
  record_briefly profile.domain
  target=(--pid "$(domain_pid)")
  record_briefly profile.pid
  assert_contains "$stdout" 'virsh schedinfo vm1 --live --set vcpu_quota=-1'
  assert_equal "$(kvmprof report profile.pid --format json | jq -c "$command")" \
    "$(kvmprof report profile.domain --format json | jq -c "$command")"

  # A QEMU that only has the domain's UUID gets none of its commands.
  undo_on_host 'kill $(cat twin.pid)'
  host qemu-system-x86_64 -name twin -uuid "$(host virsh -q domuuid vm1)" -S -nodefaults -display none \
    -daemonize -pidfile twin.pid
  host kvmprof --pid "$(host cat twin.pid)" --duration 1 -o profile.twin
  kvmprof report profile.twin --format json >twin.json
  assert_json twin.json '.target.name == "twin" and .facts["target.libvirt"] == null'
}

test_pid_needs_no_answer_from_libvirt() {
  use_locked_host
  use_guest
  target=(--pid "$(domain_pid)")
  undo_on_host 'pkill -CONT libvirtd'
  host pkill -STOP libvirtd
  record_briefly profile
  assert_contains "$stderr" "libvirt doesn't answer"
}

test_quota_of_cgroup_v1() {
  local quota=/sys/fs/cgroup/cpu,cpuacct/machine/cpu.cfs_quota_us
  use_locked_host
  use_guest
  load_kernel user
  undo_on_host "echo -1 >$quota"
  host "echo 20000 >$quota"
  diagnose quota_v1
}

test_io_limit_of_cgroup_v1() {
  use_locked_host
  use_guest --disk-driver "cache='none' io='threads'"
  spoil_guest
  write_to_disk
  host "echo \$(stat -c %Hd:%Ld $IMAGES) 20 >\$(echo /sys/fs/cgroup/blkio/machine/*vm1*)/blkio.throttle.write_iops_device"
  diagnose slow_storage_v1
}

# The undo sets the limit again. cgroup v1 refuses that while the guest keeps using more.
once_sweep_has_ended() {
  guest killall sweep
  assert_eventually "$@"
}

test_memory_limit_of_cgroup_v1() {
  use_locked_host
  use_guest
  swap_guest_out
  after_command=(sleep 20)
  around_undo=(once_sweep_has_ended)
  diagnose swapping_v1
}
