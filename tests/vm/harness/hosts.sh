# shellcheck shell=bash disable=SC2016
# Recordings of every VM, into the folder `all`. Other QEMUs may be running, so profiles go by name.

# start_recording_all [host] COMMAND...: it has `record --all`.
start_recording_all() {
  recorder_machine=()
  [[ $1 != host ]] || { recorder_machine=(host) && shift; }
  LAB_TIMEOUT=0 "${recorder_machine[@]}" sh -c 'echo $$ >pid; exec "$@" -o all' sh "$@" >saved 2>messages &
  recording=$!
}

finish_recording_all() {
  "${recorder_machine[@]}" kill -INT "$(<pid)"
  wait "$recording" || fail "kvmprof ended with $?: $(cat messages)"
}

is_being_recorded() {
  kill -0 "$recording" 2>/dev/null || fail "the recording has ended: $(cat messages)"
  compgen -G "all/$1-[0-9]*.kvmprof" >/dev/null && [[ -s $(echo "all/$1"-[0-9]*.kvmprof) ]]
}

# choose_vm NAME: makes `profile` that VM's, once it has one.
choose_vm() {
  compgen -G "all/$1-[0-9]*.kvmprof" >/dev/null || assert_eventually is_being_recorded "$1"
  ln -sf "all/$1"-[0-9]*.kvmprof profile
}

# start_unruly_qemu NAME: sets $qemu.
start_unruly_qemu() {
  { head -c 64 "$SUBJECTS/known-chain" && head -c 9000 /dev/urandom; } >bad-elf
  cp "$SUBJECTS/unruly-qemu" qemu-system-unruly
  ./qemu-system-unruly bad-elf -name "$TAG$1" &
  qemu=$!
}

count_bpf_objects() {
  find "/proc/$1/fd" -lname 'anon_inode:*bpf*' -o -lname 'anon_inode:?perf_event?' | wc -l
}
