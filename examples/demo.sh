#!/bin/bash
# Profiles a small guest with a common fault: it reads the time from an emulated device. It writes to
# its disk too. It brings its own guest, touches no VM of yours and leaves nothing running.
#
#   examples/demo.sh [--no-build]
#
#   --no-build   install and build nothing: use what is there
# shellcheck source=examples/lib/example.sh
. "$(dirname "$(realpath "$0")")/lib/example.sh"

prepare_example "$@"
start_guest 'echo acpi_pm >/sys/devices/system/clocksource/clocksource0/current_clocksource
  kernel-load clock web-server &
  while :; do dd if=/dev/zero of=/dev/vda bs=256k count=32 oflag=direct 2>/dev/null; sleep 1; done'
# At the usual rate, kvmprof would take more of the emulated host's one slow CPU than the fault does.
has_kvm || target+=(-F 19)
record_guest
show_joined_stack
