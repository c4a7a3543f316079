# shellcheck shell=bash
# Building the project, for the scripts that must work on a bare machine.

# configure_project FOLDER [MESON-OPTION...]
configure_project() {
  if [[ ! -e $1/build.ninja ]]; then
    meson setup "${@:2}" "$1" "$TOP"
  elif (($# > 1)); then
    meson configure "${@:2}" "$1"
  fi
}

# build_project FOLDER [MESON-OPTION...]: speaks only if it fails.
build_project() {
  local log
  log=$({ configure_project "$@" && meson compile -C "$1"; } 2>&1) && return
  tail -n 60 <<<"$log" >&2
  return 1
}

# install_and_build LIST...: for a newcomer, whose machine may lack those lists' packages.
install_and_build() {
  install_packages "$@"
  say "building kvmprof"
  build_project "$BUILD_DIR"
}
