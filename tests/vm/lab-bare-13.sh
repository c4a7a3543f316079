# shellcheck shell=bash
# The README's two commands, on a bare Debian 13. Their downloads are part of what is tested.

time_limit=3600

prepare() {
  clean_root trixie
}

test_two_commands_as_root() {
  make_root trixie root
  clone_into_root
  check_two_commands root
  rm -r root
}
