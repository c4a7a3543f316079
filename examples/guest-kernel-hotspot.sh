#!/bin/bash
# What keeps a guest's kernel busy? Here, making random bytes for one process.
# It brings its own guest, touches no VM of yours and leaves nothing running.
#
#   examples/guest-kernel-hotspot.sh [--no-build]
#
#   --no-build   install and build nothing: use what is there
# shellcheck source=examples/lib/example.sh
. "$(dirname "$(realpath "$0")")/lib/example.sh"

prepare_example "$@"
start_guest 'dd if=/dev/urandom of=/dev/null bs=1M'
record_guest
show_stacks --role vcpu
