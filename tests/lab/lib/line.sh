# shellcheck shell=bash
# The serial lines over which the relay runs commands in a VM.

# make_lines FOLDER COUNT
make_lines() {
  local line
  mkdir -p "$1"
  for ((line = 0; line < $2; line++)); do
    mkfifo "$1/$line".{in,out}
  done
}

# line_options FOLDER COUNT: prints QEMU's options for those lines, one word on each line.
line_options() {
  local line
  printf '%s\n' -device virtio-serial-pci
  for ((line = 0; line < $2; line++)); do
    printf '%s\n' -chardev "pipe,id=line$line,path=$1/$line" \
      -device "virtserialport,chardev=line$line,name=lab.$line"
  done
}

# parse_command [--background] SCRIPT | PROGRAM ARGUMENT...: fills the list `remote_command`.
parse_command() {
  local launcher=()
  if [[ ${1:-} == --background ]]; then
    # shellcheck disable=SC2016 # The VM's shell expands these.
    launcher=(sh -c 'setsid "$@" </dev/null >>/tmp/background.log 2>&1 & echo $!' sh)
    shift
  fi
  (($# > 0)) || die "no command to run"
  (($# > 1)) || set -- sh -c "$1"
  # shellcheck disable=SC2034 # The caller reads it.
  remote_command=("${launcher[@]}" "$@")
}
