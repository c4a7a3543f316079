# shellcheck shell=bash
# The README's two commands, on a bare Debian 12. Their downloads are part of what is tested.

time_limit=3600

prepare() {
  clean_root bookworm
}

test_quick_start_and_tests() {
  check_two_commands bookworm
}
