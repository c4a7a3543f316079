# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# Seconds in which the VM, one of its threads or a disk stands still.

prepare() {
  fetch_lab
}

use_stalling_guest() {
  use_guest --disk-format qcow2 --disk-driver "cache='none' io='threads'"
}

test_stop_signal_in_a_minute() {
  use_stalling_guest
  record_stall 2 "kill -STOP $(domain_pid)" "kill -CONT $(domain_pid)" 60
  conclude stop_signal "$timed"
}

test_stop_signal_under_writes() {
  use_stalling_guest
  write_to_disk
  record_stall 5 "kill -STOP $(domain_pid)" "kill -CONT $(domain_pid)"
  conclude stopped_writer "$timed"
}

test_frozen_cgroup() {
  use_stalling_guest
  record_stall 3 "echo 1 >$VM_CGROUP/cgroup.freeze" "echo 0 >$VM_CGROUP/cgroup.freeze"
  conclude frozen_cgroup "$timed"
}

test_cgroup_frozen_throughout() {
  use_stalling_guest
  undo_on_host "echo 0 >$VM_CGROUP/cgroup.freeze"
  host "echo 1 >$VM_CGROUP/cgroup.freeze"
  diagnose frozen_throughout
}

test_suspend_that_has_ended() {
  use_stalling_guest
  record_stall 3 'virsh suspend vm1' 'virsh resume vm1'
  conclude suspended "$timed"
}

test_snapshot() {
  use_stalling_guest
  spoil_guest
  record_stall 0 'virsh snapshot-create-as vm1 first' true
  host virsh -q snapshot-delete vm1 first --metadata
  conclude snapshot "$timed"
}

# hang_behind_io_max AIO: a disk whose writes take 40 s each, from before the recording.
hang_behind_io_max() {
  make_images 'fallocate -l 64M raw'
  plug_image vdb raw raw "cache='none' io='$1' iothread='1'"
  write_now_and_then vdb
  host "echo \$(stat -c %Hd:%Ld $SCRATCH) wbps=100 riops=9999 >$VM_CGROUP/io.max"
  sed -i "1i echo \$(stat -c %Hd:%Ld $SCRATCH) wbps=max riops=max >$VM_CGROUP/io.max" "$VERDICTS/undo"
}

assert_read_limit_stays() {
  assert_contains "$(host "cat $VM_CGROUP/io.max")" riops=9999
}

test_io_max_with_threads() {
  use_stalling_guest
  hang_behind_io_max threads
  after_command=(assert_read_limit_stays)
  diagnose io_max_threads
}

test_io_max_with_native() {
  use_stalling_guest
  hang_behind_io_max native
  diagnose io_max_native
  assert_json report.json '.disks[1].split == null'
}

test_io_max_with_io_uring() {
  use_stalling_guest
  hang_behind_io_max io_uring
  diagnose io_max_io_uring
}

freeze_images() {
  make_images 'fallocate -l 64M raw'
  plug_image vdb raw raw "cache='none' io='$1' iothread='1'"
  write_now_and_then vdb
  record_stall 3 "fsfreeze --freeze $IMAGES" "fsfreeze --unfreeze $IMAGES"
}

test_frozen_file_system_with_threads() {
  use_stalling_guest
  freeze_images threads
  conclude frozen_threads "$timed"
}

test_frozen_file_system_with_native() {
  use_stalling_guest
  freeze_images native
  conclude frozen_native "$timed"
}

test_suspended_device() {
  use_stalling_guest
  plug_mapped_disk held linear
  write_now_and_then vdb
  host dmsetup suspend --noudevsync held
  diagnose suspended_device
}

test_network_storage_that_stops() {
  local server
  use_stalling_guest
  plug_nbd vdb '--image-opts driver=null-co,size=64M'
  server=$(host cat "$SCRATCH/vdb.pid")
  write_now_and_then vdb
  record_stall 3 "kill -STOP $server" "kill -CONT $server"
  conclude stopped_server "$timed"
}

test_vcpu_without_a_cpu() {
  use_stalling_guest
  pin_threads vcpupin 0 1
  undo_on_host 'sysctl kernel.sched_rt_runtime_us=950000'
  host sysctl -q kernel.sched_rt_runtime_us=-1
  guest --background 'while :; do sleep 0.05; done' >/dev/null
  record_stall 3 'chrt --fifo 1 taskset -c 1 sha1sum /dev/zero & hog=$!' 'kill $hog' 20
  conclude real_time_rival "$timed"
}

test_stop_under_a_quota() {
  use_stalling_guest
  load_kernel user
  throttle_vcpu 30000
  record_stall 3 "kill -STOP $(domain_pid)" "kill -CONT $(domain_pid)"
  conclude stopped_and_throttled "$timed"
}

# The monitor's command opens a pipe that nobody reads yet, with the lock held.
test_global_lock_is_held() {
  use_stalling_guest
  spoil_guest
  make_images 'mkfifo -m 666 pipe'
  guest --background 'while :; do echo >/dev/ttyS0; sleep 0.1; done' >/dev/null
  record_stall 3 "virsh qemu-monitor-command vm1 --hmp 'pmemsave 0 4096 \"$SCRATCH/pipe\"' & sleep 1" \
    "cat $SCRATCH/pipe >/dev/null; wait"
  conclude held_lock "$timed"
}

# The source of a migration stays paused until it is told that the other side has failed.
test_pause_of_a_migration() {
  use_host
  make_images 'mkfifo monitor.in monitor.out'
  start_bare_qemu moving "$HALTING" -accel kvm -monitor "pipe:$SCRATCH/monitor"
  host --background "cat $SCRATCH/monitor.out" >/dev/null
  target=(--pid "$qemu")
  record_stall 4 "echo 'migrate \"exec:cat >/dev/null\"' >$SCRATCH/monitor.in" "echo cont >$SCRATCH/monitor.in"
  conclude migrated "$timed"
}
