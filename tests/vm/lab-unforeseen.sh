# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# Faults that the rules were not written for.

prepare() {
  fetch_lab
}

test_low_weight_beside_busy_tasks() {
  use_guest
  load_kernel user
  undo_on_host 'echo 100 >/sys/fs/cgroup/machine/cpu.weight'
  host 'echo 1 >/sys/fs/cgroup/machine/cpu.weight'
  host --background nice -n 10 sha1sum /dev/zero >/dev/null
  host --background nice -n 10 sha1sum /dev/zero >/dev/null
  diagnose low_weight
}

test_device_that_delays_each_request() {
  use_guest
  plug_mapped_disk slow delay 80
  load_disk /dev/vdb read
  diagnose delayed_device
}

test_monitor_that_is_polled_without_pause() {
  use_guest
  load_kernel user
  for _ in 1 2; do
    host --background 'yes domstats vm1 | virsh >/dev/null' >/dev/null
  done
  diagnose monitor_flood
}

test_memory_high_without_swap() {
  use_guest
  spoil_guest
  undo_on_host "echo max >$VM_CGROUP/memory.high"
  host "cd $VM_CGROUP; cat memory.current >memory.high"
  guest --background 'sleep 5; exec kernel-load sweep' >/dev/null
  diagnose memory_high
}

# This firmware writes to a debug port, whose pipe nobody reads. QEMU's monitor then hangs too.
test_console_that_nobody_reads() {
  use_host
  lab stop vm1
  make_images 'mkfifo console.in console.out monitor.in monitor.out'
  start_bare_qemu talker '\xe6\xe9\xeb\xfc' -accel kvm -debugcon "pipe:$SCRATCH/console" \
    -monitor "pipe:$SCRATCH/monitor"
  target=(--pid "$qemu")
  host "timeout 5 /usr/bin/dd if=/dev/zero of=$SCRATCH/console.out bs=1 status=none
    echo info status >$SCRATCH/monitor.in"
  diagnose blocked_console
}
