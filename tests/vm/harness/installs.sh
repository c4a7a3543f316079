# shellcheck shell=bash disable=SC2016
# What the tests of the demo and of installing share. A clean root is the folder `root`.

# assert_demo_shows_its_fault ROOT: by what it has printed, and by the files that it says it saved there.
assert_demo_shows_its_fault() {
  echo "$stdout"
  assert_matches "$stdout" '^1\. slow-clocksource: '
  assert_contains "$stdout" 'Whole stacks: '
  assert_matches "$(tr -d '\n' <<<"$stdout")" 'process: +dd\].*vfs_write_\[g\].*inferred +link.*pwrite'
  [[ $stdout =~ file://([^$'\n']+\.html) ]] || fail "no page is named"
  assert_contains "$(head -c 256 "$1${BASH_REMATCH[1]}")" '<!doctype html>'
  [[ $stderr =~ Saved\ ([^$'\n']+\.kvmprof) ]] || fail "no profile was saved: $stderr"
  mv "$1${BASH_REMATCH[1]}" profile
  read_profile
  assert_stack ';pwrite(64|v[0-9]*);.*ext4_[a-z_]+_\[k\]'
  assert_stack '\[guest\];.*_\[g\]'
}

# use_root SUITE: one whose apt has its index, asks nothing and starts no service.
use_root() {
  make_root "$1" root
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d
  printf 'APT::Get::Assume-Yes "true";\nAPT::Install-Recommends "false";\nAcquire::Retries "3";\n' \
    >root/etc/apt/apt.conf.d/50unattended
  in_root root apt-get -qq update
}

# assert_main_job PROGRAM [OPTION...]: it runs within the root, where no source is left, on the lab's
# host. With no options, it starts the guest, and finds it through libvirt.
assert_main_job() {
  if (($# == 1)); then
    use_guest
    set -- "$1" --domain vm1
  fi
  write_to_disk
  assert_status 0 host "$LAB_SOURCE/enter-root" root "$@" -o /profile
  assert_contains "$stdout" 'Whole stacks: '
  test -s root/profile.html
  mv root/profile .
  read_profile
  assert_stack "\[process: dd\];${USER_FRAMES}entry_SYSCALL_64.*;vfs_write_\[g\]"
  assert_stack '^worker;clone.*;pwrite.*;ext4_buffered_write_iter_\[k\]'
  rm -r root
}

# The root gets what is committed, not the working tree.
clone_into_root() {
  git clone --quiet "file://$TOP" root/kvmprof
}

# manual_command PAGE START: prints the page's first command that starts so. Root leaves out sudo.
manual_command() {
  local command
  command=$(grep -m1 -- "^$2" "$TOP/$1" | sed 's/ \+#.*//')
  [[ -e root/usr/bin/sudo ]] || command=${command//sudo /}
  echo "$command"
}

# type_as USER COMMAND: in the root's checkout. It must succeed.
type_as() {
  assert_status 0 in_root root runuser -u "$1" -- sh -c "cd /kvmprof && $2"
}

# check_two_commands USER: the README's.
check_two_commands() {
  type_as "$1" "$(manual_command README.md '\./quick-start.sh  ')"
  assert_demo_shows_its_fault root
  type_as "$1" "$(manual_command README.md 'sudo tests/run.sh')"
  grep -E '# SKIP|passed, ' <<<"$stdout"
  assert_matches "$stdout" '^ok 1 - main-job\.sh:[a-z_]+ \('
  assert_matches "$(tail -n 1 <<<"$stdout")" '^[0-9]{3,} passed, 0 failed, '
}
