# shellcheck shell=bash disable=SC2154,SC2016
# The manual's commands that need a VM, typed in the order of their page.

prepare() {
  fetch_lab
}

# follow PAGE: a recording that would run until Ctrl-C is given an end.
follow() {
  local command n_commands=0
  use_guest
  guest --background 'while :; do dd if=/dev/zero of=/dev/vda bs=64k count=256 oflag=direct; done 2>/dev/null'
  while read -r -u 3 command; do
    [[ $command != *' record '* || $command == *--duration* ]] || command+=' --duration 9s'
    assert_status 0 host "$command"
    n_commands=$((n_commands + 1))
  done 3< <(sed -nE '/^```sh/,/^```/ { s/ +#.*//; s/^sudo //; /^kvmprof /p }' "$TOP/docs/$1.md")
  assert_at_least "$n_commands" 1
}

test_first_profile() { follow getting-started; }
test_slow_disk() { follow slow-disk; }
test_stall() { follow stall; }
test_busy_guest() { follow busy-guest; }
test_starved_vm() { follow starved-vm; }
test_commands() { follow usage; }
test_inside() { follow inside; }
