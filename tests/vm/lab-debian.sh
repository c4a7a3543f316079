# shellcheck shell=bash
# The Debian guest: a real system with systemd, its stock kernel and real programs.

# With an empty cache, the first test of each shape of guest boots it.
time_limit=1800

prepare() {
  fetch_lab
  debian_image
}

# channel_state NAME: as libvirt has it, which tells whether a program in the guest has it open.
channel_state() {
  host virsh dumpxml vm1 | sed -n "s/.* name='$1' state='\([a-z]*\)'.*/\1/p"
}

agents_are() {
  [[ "$(channel_state org.kvmprof.agent.0) $(channel_state org.qemu.guest_agent.0)" == "$*" ]]
}

test_services_and_agents_run() {
  use_guest --debian
  assert_equal "$(guest systemctl is-system-running)" running
  assert_matches "$(guest uname -r)" '^6\.1\.0-[0-9]+-amd64$'
  assert_matches "$(guest lsmod)" '^virtio_scsi '
  assert_equal "$(guest psql -Atc 'select count(*) from pgbench_accounts')" 500000
  assert_equal "$(guest redis-cli ping)" PONG
  assert_equal "$(guest python3 -c 'print(6 * 7)')" 42
  guest fio --name fio --filename /dev/vda --direct 1 --rw write --size 100k --output-format json >fio.json
  assert_json fio.json '.jobs[0].write.total_ios == 25'
  guest --background iperf3 --server --one-off >/dev/null
  assert_eventually guest iperf3 --client 127.0.0.1 --bytes 1M
  assert_eventually agents_are connected connected

  launch_recorder host kvmprof record --domain vm1 --guest-symbols agent -o profile
  await_recording profile_has '.facts["guest.symbols"] == "agent (virtio-serial)"'
  guest --background python3 -c 'while True: pass' >/dev/null
  await_recording has_stack "\[process: python3\];${USER_FRAMES}_PyEval_EvalFrameDefault_\[u\] "
  finish_recording
  assert_status 1 is_tainted
}

test_each_start_is_fresh_and_each_agent_can_be_off() {
  use_guest --debian --no-qemu-ga
  assert_eventually agents_are connected disconnected
  guest 'touch /root/litter && psql -qc "drop table pgbench_history" && sync'
  use_guest --debian --no-agent
  assert_eventually agents_are disconnected connected
  assert_status 1 guest test -e /root/litter
  assert_equal "$(guest psql -Atc 'select count(*) from pgbench_history')" 0
}

test_network_works_after_a_resume() {
  use_guest --debian --net
  assert_status 0 host busybox ping -c 1 -W 60 10.0.0.2
  assert_contains "$(host ps -eLo comm)" "vhost-$(domain_pid)"
}

# Prints the sectors that the guest's kernel has read from its root disk, and written to it.
root_disk_sectors() {
  guest cat /sys/block/sda/stat | awk '{ print $3, $7 }'
}

test_pgbench() {
  local call="\[process: postgres\];${USER_FRAMES}entry_SYSCALL_64[a-z_]*_\[g\];do_syscall_64_\[g\]"
  local worker='clone3?;start_thread;[^ ]*' before after sda='.disks[] | select(.name == "sda")'
  use_guest --debian --no-agent --no-qemu-ga
  spoil_guest
  launch_recorder host kvmprof --domain vm1 --duration 3600s -o profile
  await_recording profile_has '.facts["guest.symbols"] == "memory"'
  read -ra before < <(root_disk_sectors)
  guest pgbench --no-vacuum --client 2 --transactions 300
  guest 'psql -qc checkpoint && sync'
  read -ra after < <(root_disk_sectors)
  finish_recording
  echo "$stdout"

  assert_stack "^worker;$worker;pread[v64]*;.*;ext4_file_read_iter_\[k\]"
  assert_stack "^worker;$worker;pwrite[v64]*;.*;ext4_file_write_iter_\[k\]"
  assert_json report.json '.stacks.host.total >= 200'
  assert_whole_stacks 99 .stacks.host

  assert_whole_guest_stacks 99 guest-agent
  assert_stack "$call;__x64_sys_fdatasync_\[g\];.*ext4_sync_file_\[g\]"
  assert_json report.json '[.functions[] | select(.layer == "guest-kernel")] |
    (map(select(.named).self) | add) >= 0.99 * (map(.self) | add) and
    ["vmlinux", "ext4", "jbd2", "scsi_mod", "virtio_scsi"] - map(select(.named).module) == []'

  assert_at_least "$(weight io.folded "$call;__x64_sys_pread64_.*;\[inferred link\];\[disk: sda\];$worker;pread")" 1
  assert_at_least "$(weight io.folded "$call;__x64_sys_fdatasync_.*;\[inferred link\];\[disk: sda\];$worker;fdatasync;")" 1
  # Nearly each of the 600 commits writes the log and flushes it.
  assert_json report.json '.submitters[] | select(.process == "postgres") | .count >= 600 and .time_ns > 0'
  # Only the log's daemon and this test's own commands have a reason for I/O, beside postgres.
  assert_requests_are_linked 'if .process | test("^(jbd2/|sync$|systemd-journal|pgbench$|psql$)") then .process else "postgres" end'
  assert_near "$(jq "$sda | .read.guest.bytes" report.json)" $((512 * (after[0] - before[0]))) 5 "the guest's bytes read"
  assert_near "$(jq "$sda | .read.qemu.bytes" report.json)" $((512 * (after[0] - before[0]))) 5 "the bytes read"
  assert_near "$(jq "$sda | .write.qemu.bytes" report.json)" $((512 * (after[1] - before[1]))) 5 "the bytes written"
}

# fio's clock also takes in the guest's own way to the disk and back, so the storage has to outweigh that.
test_latencies_agree_with_fio() {
  local figure fio='.jobs[0].read | { time_ns: (.clat_ns.mean * .total_ios), count: .total_ios } +
    (.clat_ns.percentile | { p50_ns: .["50.000000"], p90_ns: .["90.000000"] })'
  use_guest --debian --no-agent --no-qemu-ga
  spoil_guest
  plug_nbd vdb '--image-opts driver=null-co,size=64M,latency-ns=28000000'
  guest udevadm settle
  start_recording
  await_recording profile_has '.duration_ns > 1e9'
  guest fio --name fio --filename /dev/vdb --direct 1 --rw randread --ioengine libaio --iodepth 4 \
    --number_ios 600 --output-format json | jq -c "$fio" | tee truth.json
  finish_recording
  assert_agrees '.disks[-1].read.guest.count' "$(jq .count truth.json)" 0 'the count'
  for figure in time_ns p50_ns p90_ns; do
    assert_agrees ".disks[-1].read.guest.$figure" "$(jq ".$figure" truth.json)" 15 "$figure"
  done
}

# record_on_overloaded_host DISK GUEST-COMMAND: sets $counted to what the kernel and libvirt have
# counted. The VM is paused while those are read.
record_on_overloaded_host() {
  local written
  use_guest --debian --no-agent --no-qemu-ga
  spoil_guest
  written=$(block_statistics "$1" | jq .wr_req)
  guest --background "$2" >/dev/null
  assert_eventually has_written_more "$1" "$written"
  host virsh -q suspend vm1
  counted="$(read_schedstat) + $(block_statistics "$1")"
  start_recording
  host 'virsh -q resume vm1; for i in 1 2 3 4; do timeout 12 sha1sum /dev/zero & done; wait
    virsh -q suspend vm1'
  finish_recording
  echo "$stdout"
  counted=$(gain "$(jq -n "$counted")" "$(read_schedstat) + $(block_statistics "$1")")
  host virsh -q resume vm1
}

test_pgbench_on_an_overloaded_host() {
  record_on_overloaded_host sda 'pgbench --no-vacuum --client 2 --time 3600'
  conclude overloaded_pgbench "$counted"
}

test_fio_on_an_overloaded_host() {
  record_on_overloaded_host vda 'fio --name fio --filename /dev/vda --direct 1 --rw randwrite --size 8m \
    --time_based --runtime 3600 --ioengine libaio --iodepth 16'
  conclude overloaded_fio "$counted"
}
