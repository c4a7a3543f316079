#!/bin/bash
# Why is a VM slow when nothing in it is wrong? Here it is pinned to a CPU that three hogs share.
# It brings its own guest, touches no VM of yours and leaves nothing running.
#
#   examples/starved-vm.sh [--no-build]
#
#   --no-build   install and build nothing: use what is there
# shellcheck source=examples/lib/example.sh
. "$(dirname "$(realpath "$0")")/lib/example.sh"

prepare_example "$@"
start_guest 'while :; do :; done'
on_host taskset --all-tasks --pid --cpu-list 0 "$QEMU_PID" >/dev/null
# shellcheck disable=SC2016
record_guest bash -c '
  trap "kill \$(jobs -p)" EXIT
  for _ in 1 2 3; do taskset --cpu-list 0 sha1sum /dev/zero & done
  "$@"' hogs
