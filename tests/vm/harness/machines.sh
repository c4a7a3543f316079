# shellcheck shell=bash
# The machines that a test works on. Booting is slow, so a test takes over the host and the guest
# that the one before it left, if they were started with the same options and are unharmed.

NATIVE_DIR=$LAB_DIR/native
DOMAIN=vm1

lab() {
  "$LAB_SOURCE/lab" "$@"
}

# What a file's prepare() calls for the usual host and guest.
fetch_lab() {
  mended_emulator
  host_kernel 6.1
  guest_kernel 6.1
}

fetch_lab_with_all_kernels() {
  local kernel
  fetch_lab
  for kernel in 5.10 6.12 7.3 frame-pointer; do
    guest_kernel "$kernel"
  done
}

# use_host [OPTION...]: the lab's host, with the options of `lab up`.
# shellcheck disable=SC2120
use_host() {
  local hopeless="$VERDICTS/../no-host${*//[^[:alnum:]]/-}"
  touch "$VERDICTS/used-host"
  bare_stop "$NATIVE_DIR"
  if [[ ! -e $hopeless ]]; then
    lab up "$@" && return
    echo "The lab did not start; trying once more." | tee -a "$VERDICTS/notes"
    lab up "$@" && return
    touch "$hopeless"
  fi
  [[ ${CI:-} != true ]] || die "the lab does not start"
  skip "the lab does not start"
}

# Prints what must be the same for a guest to be shared: its options, the programs in it, and
# $guest_variant, by which tests that all make the same change to it say so.
guest_identity() {
  echo "$@" "${guest_variant:-}"
  find "$BUILD_DIR"/{guest-agent,tests/vm/workloads} -maxdepth 1 -type f -executable \
    -printf '%p %T@\n' 2>/dev/null || true
}

# claim_guest FOLDER IDENTITY: whether that guest can be taken over. It only can be again once
# release_machines has run, that is after a test that passed.
claim_guest() {
  guest_folder=$1 claimed_identity=$2
  [[ -e $1/identity && $(<"$1/identity") == "$2" ]] && rm "$1/identity" &&
    LAB_TIMEOUT=20 guest true </dev/null
}

# "host-cpu" is the lab's own doing: libvirt says it of the Debian guest, when that resumes.
is_tainted() {
  on_host 60 grep -qP 'is tainted: (?!host-cpu)' "/var/log/libvirt/qemu/$DOMAIN.log" </dev/null
}

# use_guest [OPTION...]: the domain vm1, with the options of `lab start`. Call use_host first if
# the host needs options too.
use_guest() {
  [[ -e $VERDICTS/used-host ]] || use_host
  end_background_jobs
  if ! claim_guest "$LAB_DIR/domains/$DOMAIN" "$(guest_identity "$@")" || is_tainted; then
    lab start "$DOMAIN" "$@"
  fi
}

# use_native_guest [OPTION...]: the same guest under TCG on this machine. Sets QEMU_PID.
use_native_guest() {
  end_background_jobs
  if ! claim_guest "$NATIVE_DIR" "$(guest_identity "$@")"; then
    bare_prepare "$NATIVE_DIR" tcg "$@"
    bare_start "$NATIVE_DIR"
  fi
  QEMU_PID=$(<"$NATIVE_DIR/pid")
}

# prepare_native_guest [OPTION...]: only fills the list `qemu_command`, for the test to run.
prepare_native_guest() {
  guest_folder=$NATIVE_DIR
  spoil_guest
  bare_prepare "$NATIVE_DIR" tcg "$@"
}

# Says that this test changes its guest, so the next must not take it over.
spoil_guest() {
  touch "$VERDICTS/spoiled"
}

# host [--background] COMMAND: as `lab host`, but in the test's working directory.
host() {
  local status=0
  parse_command "$@"
  push_files "$PWD"
  run_and_track host "$1" lab host sh -c 'cd "$0" && exec "$@"' "$PWD" "${remote_command[@]}" ||
    status=$?
  pull_files "$PWD"
  return "$status"
}

# guest [--background] COMMAND: as `lab guest`, in whichever guest the test uses.
guest() {
  if [[ $guest_folder == "$NATIVE_DIR" ]]; then
    run_and_track guest "$1" in_bare_guest "$NATIVE_DIR" "${LAB_TIMEOUT:-300}" "$@"
  else
    run_and_track guest "$1" lab guest "$DOMAIN" "$@"
  fi
}

# run_and_track MACHINE FIRST-WORD COMMAND...
run_and_track() {
  if [[ $2 == --background ]]; then
    "${@:3}" | tee -a "$VERDICTS/$1.jobs"
  else
    "${@:3}"
  fi
}

# undo_on_host SCRIPT: runs it when the test ends, however it ends.
undo_on_host() {
  echo "$1" >>"$VERDICTS/undo"
}

# Ends what `host --background` and `guest --background` have started. Every test ends with this.
end_background_jobs() {
  local machine groups
  if [[ -e $VERDICTS/undo ]]; then
    LAB_TIMEOUT=120 host "$(<"$VERDICTS/undo")" </dev/null >/dev/null || spoil_guest
    rm "$VERDICTS/undo"
  fi
  for machine in guest host; do
    [[ -s $VERDICTS/$machine.jobs ]] || continue
    groups=$(sed 's/^/-/' "$VERDICTS/$machine.jobs" | xargs)
    rm "$VERDICTS/$machine.jobs"
    LAB_TIMEOUT=20 "$machine" "kill -9 $groups; true" </dev/null 2>/dev/null || spoil_guest
  done
}

# Prints the process id of vm1's QEMU, on the host.
domain_pid() {
  on_host 60 cat "/run/libvirt/qemu/$DOMAIN.pid" </dev/null
}

# Prints the thread id of vm1's vCPU. Give perf this rather than the process: it gives up if one of
# QEMU's idle workers ends while it starts.
vcpu_tid() {
  host kvmprof list --format json | jq '.vms[].threads[] | select(.role == "vcpu") | .tid'
}

release_machines() {
  end_background_jobs
  if [[ -d ${guest_folder:-} && ! -e $VERDICTS/spoiled ]]; then
    echo "$claimed_identity" >"$guest_folder/identity"
  fi
}
