#!/bin/bash
# Profiles a small guest that writes to its disk.
# It brings its own guest, touches no VM of yours and leaves nothing running.
#
#   examples/demo.sh [--no-build]
#
#   --no-build   install and build nothing: use what is there
# shellcheck source=examples/lib/example.sh
. "$(dirname "$(realpath "$0")")/lib/example.sh"

prepare_example "$@"
start_guest 'while :; do dd if=/dev/zero of=/dev/vda bs=256k count=1024 oflag=direct 2>/dev/null; done'
record_guest
