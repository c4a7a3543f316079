# shellcheck shell=bash
# Loads the lab's functions, and sets the shell options that they rely on.

set -euo pipefail
shopt -s inherit_errexit

# shellcheck source=tests/lab/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"
. "$TOP/tests/lab/lib/amd.sh"
. "$TOP/tests/lab/lib/apt.sh"
. "$TOP/tests/lab/lib/bare.sh"
. "$TOP/tests/lab/lib/build.sh"
. "$TOP/tests/lab/lib/debian.sh"
. "$TOP/tests/lab/lib/domain-xml.sh"
. "$TOP/tests/lab/lib/domain.sh"
. "$TOP/tests/lab/lib/emulator.sh"
. "$TOP/tests/lab/lib/foreign.sh"
. "$TOP/tests/lab/lib/guest.sh"
. "$TOP/tests/lab/lib/host.sh"
. "$TOP/tests/lab/lib/initramfs.sh"
. "$TOP/tests/lab/lib/intel.sh"
. "$TOP/tests/lab/lib/kernel.sh"
. "$TOP/tests/lab/lib/line.sh"
. "$TOP/tests/lab/lib/root.sh"

[[ $TOP$BUILD_DIR$LAB_DIR$LAB_CACHE != *,* ]] ||
  die "QEMU's options can't hold a path with a comma; move the checkout, or set LAB_DIR or LAB_CACHE"
