# shellcheck shell=bash disable=SC2154,SC2016
# --max-overhead under KVM. The lab is far over the default, so kvmprof sheds all that it may.

prepare() {
  fetch_lab
}

# record_busy_vcpus OPTION...: sets $truth to their times, as the host's kernel has counted them.
record_busy_vcpus() {
  local before cpu
  use_host --cpus 4
  use_guest --vcpus 3
  spoil_guest
  for cpu in 0 1 2; do
    guest --background kernel-load zero "busy$cpu" "$cpu" >/dev/null
  done
  host virsh -q suspend vm1
  before=$(read_schedstat)
  start_recording "$@"
  host 'virsh -q resume vm1; sleep 12; virsh -q suspend vm1'
  finish_recording
  truth=$(gain "$before" "$(read_schedstat)")
}

test_thinned_samples_still_weigh_the_time_run() {
  record_busy_vcpus
  conclude thinned_samples "$truth"
  assert_sums_hold profile
  assert_contains "$stdout" 'at up to 99 Hz'
}

test_given_rate_is_kept() {
  record_busy_vcpus -F 99
  assert_json report.json 'all(.overhead.shed[]; .detail != "samples")'
  assert_near "$(jq '[.threads[] | select(.role == "vcpu").samples] | add * 1e9 / 99' report.json)" \
    "$(jq .running_ns <<<"$truth")" 15 "the samples' time"
}

# On this clock the lab's host is as fast as a slow real one, and has as many exits.
test_storm_of_exits_is_thinned_and_still_counted() {
  local before
  use_host --cpus 1 --clock instructions
  use_guest
  spoil_guest
  load_kernel cpuid
  undo_on_host 'umount /sys/kernel/debug'
  host 'mount -t debugfs none /sys/kernel/debug; virsh -q suspend vm1'
  before=$(host cat /sys/kernel/debug/kvm/exits)
  start_recording
  host 'virsh -q resume vm1; sleep 4; virsh -q suspend vm1'
  finish_recording
  conclude thinned_exits "{ exits: $(($(host cat /sys/kernel/debug/kvm/exits) - before)) }"
}

test_budget_follows_a_quota() {
  use_guest
  load_kernel user
  undo_on_host 'virsh schedinfo vm1 --live --set global_quota=-1'
  host virsh -q schedinfo vm1 --live --set global_quota=50000 >/dev/null
  assert_status 0 host kvmprof record --domain vm1 --duration 4 -o profile
  read_profile
  assert_near "$(jq '1000 * .overhead.allowed_ns / .duration_ns' report.json)" 5 1 "the budget of half a CPU, in thousandths"
}

test_one_vms_storm_sheds_only_its_own_detail() {
  use_host --cpus 1 --clock instructions
  use_guest
  undo_on_host 'virsh destroy vm2; true'
  lab start vm2
  lab guest vm2 --background kernel-load cpuid flood >/dev/null
  start_recording_all host kvmprof record --all
  choose_vm vm2
  await_recording profile_has 'any(.overhead.shed[]; .detail == "exits" and .time_ns >= 2e9)'
  finish_recording_all

  choose_vm vm1
  read_profile
  assert_json report.json '.overhead.shared and .overhead.shed == [] and .facts["measured.exits"] == "counted"'
}
