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
