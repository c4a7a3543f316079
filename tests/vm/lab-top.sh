# shellcheck shell=bash disable=SC2154
# top's columns and its page for one VM, on real KVM.

prepare() {
  fetch_lab
}

VM_WEIGHT=/sys/fs/cgroup/machine/cpu.weight

test_columns_show_known_loads() {
  use_guest
  undo_on_host 'umount /sys/kernel/debug; virsh schedinfo vm1 --live --set vcpu_quota=-1
    virsh blkdeviotune vm1 vda --live --total-iops-sec 0'
  host virsh blkdeviotune vm1 vda --live --total-iops-sec 20
  host virsh schedinfo vm1 --live --set vcpu_quota=50000 >/dev/null
  write_to_disk bs=4k
  load_kernel user
  host kvmprof top --format json -d 3 -n 2 | jq -s '.[1].vms[0]' | tee vm.json
  assert_json vm.json '.name == "vm1" and .exits_per_s > 20 and .exit_ns_per_s != null and
    .guest_ns_per_s > 2e8 and .guest_ns_per_s < 6e8 and .steal_ns_per_s > 4e8'
  assert_json vm.json '.disk_requests_per_s > 5 and .disk_requests_per_s < 26 and
    (.disk_bytes_per_s / 4096 - .disk_requests_per_s | fabs) < 1 and .disk_latency_ns > 1e6'

  host mount -t debugfs none /sys/kernel/debug
  host kvmprof top --domain vm1 --format json >top.json
  assert_json top.json '.vms[0].exits_per_s > 20'
}

test_page_shows_findings_and_callers() {
  use_guest
  guest --background dd if=/dev/zero of=/dev/null bs=1M >/dev/null
  # Programs are dear on the emulated host. The VM must not starve behind those that watch it.
  undo_on_host "echo 100 >$VM_WEIGHT"
  host "echo 10000 >$VM_WEIGHT"
  host tmux new-session -d -x 80 -y 30 kvmprof top
  undo_on_host 'tmux kill-server'
  # shellcheck disable=SC2317 # The harness calls it.
  terminal() { sleep 1 && host tmux "$@"; }
  assert_screen 'vm1 +[0-9]+%'
  press Enter
  assert_screen 'Lost: .*1\. guest-busy: .*CPU 0/KVM +[0-9]'
  cat screen.txt
  press NPage
  assert_screen 'Guest function.*clear_user[a-z_]* < read_zero < vfs_read.*Host function'
  cat screen.txt
  press s
  assert_screen 'Saved'
  kvmprof report ./*.kvmprof --format json >report.json
  assert_json report.json '.findings[0].id == "guest-busy" and .gaps == []'
}
