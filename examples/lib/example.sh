# shellcheck shell=bash
# What the examples share. On Debian 12 or 13 each first installs what it needs and builds kvmprof.
# Its guest runs on this machine's KVM if there is one, else in the emulated lab. Your own VMs
# and libvirt are not touched, and nothing is left running.
# shellcheck source=tests/lab/lib/all.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../tests/lab/lib/all.sh"

KVMPROF=$BUILD_DIR/host/kvmprof
RESULTS=$BUILD_DIR/demo
PROFILE=$RESULTS/$(basename "$0" .sh).kvmprof

# Some containers have a /dev/kvm on which no ordinary kernel boots, so ask the CPU too.
has_kvm() {
  grep -qwE 'vmx|svm' /proc/cpuinfo && [[ -r /dev/kvm && -w /dev/kvm ]]
}

on_host() {
  if has_kvm; then
    as_root env --chdir "$RESULTS" "$@"
  else
    "$LAB_SOURCE/lab" host env --chdir "$RESULTS" "$@" </dev/null
  fi
}

clean_up() {
  bare_stop "$LAB_DIR/guest"
  host_down
  rm -rf "$LAB_DIR"
}

# prepare_example [--no-build]
prepare_example() {
  case $* in
    --no-build) ;;
    '') install_and_build build lab ;;
    *) show_usage ;;
  esac
  mkdir -p "$RESULTS"
  LAB_DIR=$(mktemp --directory --tmpdir kvmprof-demo.XXXXXX)
  trap clean_up EXIT
}

# start_guest WORKLOAD: sets QEMU_PID, and the list `target` to kvmprof's options for it.
start_guest() {
  if has_kvm; then
    say "starting a guest on this machine's KVM"
    bare_prepare "$LAB_DIR/guest" kvm --agent
    qemu_command+=(-name 'demo,debug-threads=on')
    bare_start "$LAB_DIR/guest"
    in_bare_guest "$LAB_DIR/guest" 60 --background "$1" </dev/null >/dev/null
    QEMU_PID=$(<"$LAB_DIR/guest/pid")
    target=(--pid "$QEMU_PID")
  else
    say "there is no KVM to use here, so starting an emulated KVM host; this takes about a minute"
    "$LAB_SOURCE/lab" up --cpus 1
    "$LAB_SOURCE/lab" start vm1 --agent
    "$LAB_SOURCE/lab" guest vm1 --background "$1" </dev/null >/dev/null
    QEMU_PID=$(on_host cat /run/libvirt/qemu/vm1.pid)
    target=(--domain vm1)
  fi
}

# record_guest [WRAPPER...]: prints the summary. WRAPPER runs on the host, and is given the command.
# shellcheck disable=SC2120
record_guest() {
  say "running: kvmprof ${target[*]}"
  on_host "$@" "$KVMPROF" "${target[@]}" -o "$PROFILE"
}

# heaviest_stacks N REGEX OPTION...: of those that match, from the profile that record_guest saved.
heaviest_stacks() {
  say "running: $KVMPROF report $PROFILE --format folded ${*:3}"
  on_host "$KVMPROF" report "$PROFILE" --format folded "${@:3}" | grep -E -- "$2" |
    awk '{ print $NF, $0 }' | sort -rn | sed -n "1,$1s/^[0-9]* //p"
}

# show_stacks OPTION...
show_stacks() {
  heaviest_stacks 3 . "$@"
}

show_joined_stack() {
  local stack
  stack=$(heaviest_stacks 1 '_\[g\];\[inferred link\]' --view io)
  printf '\nA write, from the process in the guest to the file system of the host:\n'
  sed 's/ [0-9]*$//; s/;/ > /g' <<<"$stack" | fold --spaces --width 76 | sed 's/^/  /; s/ $//'
  printf '\nThe page is file://%s\n' "${PROFILE%.kvmprof}.html"
}
