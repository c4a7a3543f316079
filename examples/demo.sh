#!/bin/bash
# Profiles a small guest that writes to its disk. On Debian 12 it first installs what it needs and
# builds kvmprof. The guest runs on this machine's KVM if there is one, else in the emulated lab.
# Your own VMs and libvirt are not touched, and nothing is left running.
#
#   examples/demo.sh [--no-build]
#
#   --no-build   install and build nothing: use what is there
# shellcheck source=tests/lab/lib/all.sh
. "$(dirname "$(realpath "$0")")/../tests/lab/lib/all.sh"

KVMPROF=$BUILD_DIR/host/kvmprof
RESULTS=$BUILD_DIR/demo
WORKLOAD='while :; do dd if=/dev/zero of=/dev/vda bs=256k count=1024 oflag=direct 2>/dev/null; done'

# Some containers have a /dev/kvm on which no ordinary kernel boots, so ask the CPU too.
has_kvm() {
  grep -qwE 'vmx|svm' /proc/cpuinfo && [[ -r /dev/kvm && -w /dev/kvm ]]
}

profile_on_this_machine() {
  say "starting a guest on this machine's KVM"
  bare_prepare "$LAB_DIR/guest" kvm --agent
  qemu_command+=(-name 'demo,debug-threads=on')
  bare_start "$LAB_DIR/guest"
  in_bare_guest "$LAB_DIR/guest" 60 --background "$WORKLOAD" </dev/null >/dev/null
  say "running: kvmprof --pid $(<"$LAB_DIR/guest/pid")"
  as_root env --chdir "$RESULTS" "$KVMPROF" --pid "$(<"$LAB_DIR/guest/pid")"
}

profile_in_the_lab() {
  local lab=$LAB_SOURCE/lab
  say "there is no KVM to use here, so starting an emulated KVM host; this takes a minute or two"
  "$lab" up
  "$lab" start vm1 --agent
  "$lab" guest vm1 --background "$WORKLOAD" </dev/null >/dev/null
  say "running there: kvmprof --domain vm1"
  "$lab" host env --chdir "$RESULTS" "$KVMPROF" --domain vm1 </dev/null
}

clean_up() {
  bare_stop "$LAB_DIR/guest"
  host_down
  rm -rf "$LAB_DIR"
}

case $* in
  --no-build) ;;
  '')
    install_packages build lab
    say "building kvmprof"
    build_project "$BUILD_DIR"
    ;;
  *) show_usage ;;
esac

mkdir -p "$RESULTS"
LAB_DIR=$(mktemp --directory --tmpdir kvmprof-demo.XXXXXX)
trap clean_up EXIT
if has_kvm; then profile_on_this_machine; else profile_in_the_lab; fi
say "the profile is in $RESULTS; '$KVMPROF report FILE' shows more of it"
