# shellcheck shell=bash source-path=SCRIPTDIR
# Loads the lab's functions, and sets the shell options that they rely on.

set -euo pipefail
shopt -s inherit_errexit

. "${BASH_SOURCE[0]%/*}/common.sh"
. "$LAB_SOURCE/lib/amd.sh"
. "$LAB_SOURCE/lib/apt.sh"
. "$LAB_SOURCE/lib/bare.sh"
. "$LAB_SOURCE/lib/domain-xml.sh"
. "$LAB_SOURCE/lib/domain.sh"
. "$LAB_SOURCE/lib/guest.sh"
. "$LAB_SOURCE/lib/host.sh"
. "$LAB_SOURCE/lib/initramfs.sh"
. "$LAB_SOURCE/lib/kernel.sh"
. "$LAB_SOURCE/lib/line.sh"
