# shellcheck shell=bash
# Where things are, and the few helpers that every part of the lab needs.

TOP=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../..")
LAB_SOURCE=$TOP/tests/lab
BUILD_DIR=$(realpath -m "${BUILD_DIR:-$TOP/build}")
LAB_DIR=$(realpath -m "${LAB_DIR:-$TOP/.cache/lab}")
LAB_CACHE=$(realpath -m "${LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kvmprof-lab}")
RELAY=$BUILD_DIR/tests/lab/relay/lab-relay
PATH=$PATH:/usr/sbin
export TOP LAB_SOURCE BUILD_DIR LAB_DIR LAB_CACHE RELAY

# Kernel arguments that skip the checks which are slow, or fail falsely, on an emulated CPU.
export QUICK_BOOT='console=ttyS0 quiet panic=-1 no_timer_check tsc=reliable cryptomgr.notests'

# Only a machine that hangs takes this long, however slow the one that emulates it.
export BOOT_SECONDS=600

say() {
  echo "${0##*/}: $*" >&2
}

die() {
  say "$@"
  exit 1
}

# Prints the comment at the head of the running script, and exits as for bad usage.
show_usage() {
  sed -n '1d; /^# shellcheck/q; s/^# \?//p' "$0" >&2
  exit 2
}

# await SECONDS COMMAND...: repeats COMMAND until it succeeds; fails once SECONDS have passed.
await() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# read_list FILE...: prints the words of lists that may hold comments.
read_list() {
  sed 's/#.*//' "$@" | xargs -r -n1
}

# cached NAME COMMAND...: prints the cache's folder NAME. If that is missing, COMMAND first fills
# it, as its working directory. Labs share the cache, so a folder appears whole or not at all.
cached() {
  local folder=$LAB_CACHE/$1
  shift
  if [[ ! -d $folder ]]; then
    mkdir -p "$LAB_CACHE"
    (
      flock 9
      [[ ! -d $folder ]] || exit 0
      rm -rf "$folder.part"
      mkdir "$folder.part"
      cd "$folder.part" || exit
      "$@" >&2
      mv "$folder.part" "$folder"
    ) 9>"$folder.lock"
  fi
  echo "$folder"
}

# digest_of FILE...: of what they hold, wherever they lie. It names what the cache made from them.
digest_of() {
  cat "$@" | sha256sum | cut -c-12
}

# is_running PID_FILE: whether the process that was given PID_FILE as an argument still runs.
# A process that has merely inherited the number doesn't count.
is_running() {
  [[ -s $1 ]] && grep -qsF -- "$1" "/proc/$(<"$1")/cmdline"
}

is_gone() {
  ! is_running "$1"
}

# end_process PID_FILE. It uses SIGKILL because a frozen emulator heeds nothing else.
end_process() {
  if is_running "$1"; then
    kill -KILL "$(<"$1")"
    await 30 is_gone "$1" || die "process $(<"$1") will not end"
  fi
}
