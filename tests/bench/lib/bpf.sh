# shellcheck shell=bash disable=SC2154,SC2016
# What the BPF programs cost, by the kernel's own statistics, which add some tens of ns themselves.

# The script for a host: prints the programs' statistics after "$@" has recorded for a while.
SHOW_PROGRAMS='
before=$(cat /proc/sys/kernel/bpf_stats_enabled)
echo 1 >/proc/sys/kernel/bpf_stats_enabled
kvmprof record "$@" -o profile >out 2>err &
until grep -qs Recording err; do sleep 0.2; done
sleep 5
PATH=$PATH:/usr/sbin bpftool --json prog show
kill $!
wait
echo "$before" >/proc/sys/kernel/bpf_stats_enabled'

# cost_ns COUNTED-PROGRAM PROGRAMS-REGEX: their time for each run of the first.
cost_ns() {
  jq --arg counted "$1" --arg all "^($2)" '
    def sum($names; f): [.[] | select(.name // "" | test($names)) | f // 0] | add // 0;
    sum($all; .run_time_ns) / ([sum("^" + $counted; .run_cnt), 1] | max)' programs.json
}

note_costs() {
  note "$1: BPF for a context switch and its wake-up, ns" "$(cost_ns kp_on_switch 'kp_on_(switch|wakeup)')"
  # Some kernels can't hook a file system.
  ! grep -q kp_on_write programs.json ||
    note "$1: BPF for a write, ns" "$(cost_ns kp_on_write 'kp_(on|after)_write')"
}

section_bpf() {
  local others
  start_busy_qemu
  rm -f err
  sh -c "$SHOW_PROGRAMS" sh --pid "$target" >programs.json
  note_costs "The VM's"

  stop_targets
  start_qemu
  rm -f err
  { while :; do dd if=/dev/zero bs=512 count=100000 status=none | dd of=other bs=512 status=none; done; } &
  others=$!
  sh -c "$SHOW_PROGRAMS" sh --pid "$target" >programs.json
  kill "$others"
  wait || true
  note_costs "Other processes'"
}

# in_lab SCRIPT ARGUMENT...: runs it on the lab's host, in a folder that both sides see.
in_lab() {
  mkdir -p "$LAB_DIR/bench"
  rm -f "$LAB_DIR/bench/err"
  "$LAB_SOURCE/lab" host bash -c "cd ${LAB_DIR@Q}/bench; $1" bash "${@:2}"
}

section_lab() {
  local lab=$LAB_SOURCE/lab profile=$LAB_DIR/bench/profile
  "$lab" up
  "$lab" start vm1 >/dev/null
  "$lab" guest vm1 --background kernel-load cpuid >/dev/null
  in_lab "$SHOW_PROGRAMS" --domain vm1 --max-exit-rate 0 >programs.json
  note 'Lab: BPF for an exit against the whole round trip, ns' \
    "$(cost_ns kp_on_exit 'kp_on_(exit|entry|fpu|halt|msr|port|mmio|fast)')" \
    "$(of_report "$profile" '(.budget[] | select(.role == "vcpu").running_ns) / ([.exits[].count] | add)')"

  "$lab" guest vm1 killall kernel-load
  in_lab "timeout 30 sh -c 'while :; do dd if=/dev/zero of=/var/lib/libvirt/images/other count=9999 status=none; done' &
    other=\$!; (${SHOW_PROGRAMS}); kill \$other" --domain vm1 >programs.json
  note "Lab: BPF for another process's write, ns" "$(cost_ns kp_on_write 'kp_(on|after)_write')"

  "$lab" guest vm1 --background "while :; do $WRITES; done" >/dev/null
  in_lab "$SHOW_PROGRAMS" --domain vm1 >programs.json
  note "Lab: BPF for the VM's write against the write, ns" "$(cost_ns kp_on_write 'kp_(on|after)_write')" \
    "$(of_report "$profile" '.disks[0].write.host | .time_ns / .count')"
  note "Lab: BPF for an interrupt against the guest's write, ns" "$(cost_ns kp_on_interrupt kp_on_interrupt)" \
    "$(of_report "$profile" '.disks[0].write.guest | .time_ns / .count')"
  note 'Lab: peak memory with a KVM guest, MB' "$(in_lab '. "$TOP/tests/bench/lib/measure.sh"
    peak=yes watch_memory ours kvmprof record --domain vm1 --duration 10 -o profile; sort -n ours | tail -1')"
  "$lab" down
}
