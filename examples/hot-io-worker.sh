#!/bin/bash
# Why is a QEMU worker hot? The guest makes large writes, and the host copies each into its cache.
# It brings its own guest, touches no VM of yours and leaves nothing running.
#
#   examples/hot-io-worker.sh [--no-build]
#
#   --no-build   install and build nothing: use what is there
# shellcheck source=examples/lib/example.sh
. "$(dirname "$(realpath "$0")")/lib/example.sh"

prepare_example "$@"
start_guest 'while :; do dd if=/dev/zero of=/dev/vda bs=4M count=16 oflag=direct 2>/dev/null; done'
record_guest
show_stacks --role worker
