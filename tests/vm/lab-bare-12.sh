# shellcheck shell=bash
# The README's two commands, on a bare Debian 12. Their downloads are part of what is tested.

time_limit=3600

prepare() {
  clean_root bookworm
}

test_two_commands_as_a_user_with_sudo() {
  make_root bookworm root
  clone_into_root
  in_root root 'apt-get -qq update && apt-get -qqy install sudo >/dev/null && rm -r /var/lib/apt/lists/* &&
    useradd --create-home tester && chown -R tester: /kvmprof &&
    echo "tester ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/tester'
  check_two_commands tester
  assert_equal "$(in_root root find /kvmprof ! -user tester -print -quit)" '' "a file that is another's"
  rm -r root
}
