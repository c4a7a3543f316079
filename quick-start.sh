#!/bin/bash
# Installs what kvmprof needs on Debian 12 or 13, builds it, and profiles a VM for ten seconds.
#
#   ./quick-start.sh              a guest that it brings, which has a fault to find
#   ./quick-start.sh NAME         your libvirt domain of that name
#   ./quick-start.sh --pid PID    your QEMU; kvmprof's other options may follow
# shellcheck source=tests/lab/lib/all.sh
. "$(dirname "$(realpath "$0")")/tests/lab/lib/all.sh"

case ${1:-} in
  '') exec "$TOP/examples/demo.sh" ;;
  -h | --help) show_usage ;;
  -*) ;;
  *) set -- --domain "$@" ;;
esac

install_and_build build
say "running: sudo $BUILD_DIR/host/kvmprof $*"
as_root "$BUILD_DIR/host/kvmprof" "$@"
say "to put kvmprof on the PATH, run: sudo meson install -C $BUILD_DIR"
