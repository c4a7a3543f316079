# shellcheck shell=bash disable=SC2154,SC2016
# kvmprof doctor --self-test: it passes on both vendors, and fails when it is sabotaged from outside.

prepare() {
  install_packages intel
  host_kernel 6.1
  host_kernel 6.12
  mended_emulator
}

time_limit=1800

SELF_TEST='kvmprof doctor --self-test'

use_amd_host() {
  use_host --cpus 1 --memory 2048 "$@"
}

# assert_passed FILE STACK-METHOD
assert_passed() {
  jq -c . "$1"
  assert_json "$1" '.passed and .gaps == [] and .machine.guest_stacks == $method' --arg method "$2"
  assert_json "$1" '.checks | length == 15 and all(.state == "ok")'
}

# Both are well above the noise here, and far below the time between two samples.
assert_costs() {
  assert_json "$1" '[.sample_cost_ns, .exit_cost_ns, .bare_exit_ns] | all(. > 100 and . < 2000000)'
}

# assert_only_failures IDS: of what is in $stdout.
assert_only_failures() {
  echo "$stdout" | tee result.json | jq -c .
  assert_contains "$stderr" 'The self-test failed'
  assert_json result.json '.passed == false'
  assert_equal "$(jq -r '.checks[] | select(.state == "failed").id' result.json | xargs)" "$1"
}

# stand_in PATH: makes that program from the script on stdin.
stand_in() {
  mkdir -p "$(dirname "$1")"
  { echo '#!/bin/sh' && cat; } >"$1"
  chmod +x "$1"
}

# mean_run_time REGEX: the sum for those BPF programs, by their last rows in programs.json.
mean_run_time() {
  jq -s --arg name "$1" 'add | map(select(.run_cnt and (.name // "" | test($name)))) | group_by(.id) |
    map(last | .run_time_ns / .run_cnt) | add | floor' programs.json
}

list_leftovers() {
  host 'pgrep -l "qemu|kvmprof"; ls -AI background.log /tmp /var/tmp /dev/shm /sys/fs/bpf
    bpftool prog | grep kp_; cat /proc/sys/kernel/bpf_stats_enabled'
}

leftovers_are() {
  [[ $(list_leftovers) == "$1" ]]
}

test_passes_on_amd_in_time_and_names_nothing_private() {
  local before started
  use_host
  undo_on_host 'hostname lab'
  host hostname secret-host
  before=$(list_leftovers)
  started=$SECONDS
  assert_status 0 host "TMPDIR=/var/lib/libvirt/images $SELF_TEST"
  echo "$stdout"$'\n'"It took $((SECONDS - started)) s."
  assert_at_most $((SECONDS - started)) 29 'the time in seconds'
  assert_matches "$stdout" "^Kernel +$(host uname -r)$"
  assert_matches "$stdout" '^CPU +QEMU TCG CPU'
  assert_matches "$stdout" '^QEMU +QEMU emulator version [0-9]'
  assert_matches "$stdout" '^Exits for CPUID +5,000 +5,000 +exact  ok$'
  assert_matches "$stdout" '^A sample costs the guest [0-9.]+ us'
  assert_matches "$stdout" '^The exit hooks add [0-9.]+ us'
  assert_matches "$stdout" '^Not covered: '
  assert_matches "$stdout" '^The self-test passed all its 15 checks'
  assert_lacks "$stdout$stderr" secret
  assert_lacks "$stdout$stderr" /images
  assert_at_most "$(wc -L <<<"$stdout")" 80 'the widest line'
  assert_eventually leftovers_are "$before"
}

# In a login's cgroup the clock follows that, as it follows a domain's. The kernel times each BPF
# program, which is only a part of what the guest loses.
test_costs_agree_with_the_kernels_timing() {
  local tick_ns hooks_ns
  use_amd_host
  undo_on_host 'rmdir /sys/fs/cgroup/login'
  stand_in in-a-login <<END
mkdir /sys/fs/cgroup/login
sh -c 'echo 0 >/sys/fs/cgroup/login/cgroup.procs && exec $SELF_TEST --format json' >result.json &
while kill -0 \$! 2>/dev/null; do
  bpftool --json prog >>programs.json
  sleep 0.5
done
wait \$!
END
  host ./in-a-login
  assert_passed result.json registers
  assert_json result.json '.machine.clock == "cgroup"'
  # The kernel times the programs that a filter passes a tick on to as part of that filter.
  tick_ns=$(mean_run_time '^kp_filter_tick$')
  hooks_ns=$(mean_run_time '^kp_on_(exit|early_exit|entry)')
  echo "The kernel gives $tick_ns ns for a tick's program, and $hooks_ns ns for an exit's."
  assert_json result.json '.sample_cost_ns / $ns | . > 0.5 and . < 20' --argjson ns "$tick_ns"
  assert_json result.json '.exit_cost_ns / $ns | . > 0.2 and . < 5' --argjson ns "$hooks_ns"
}

# Each is the other's neighbour, with the very same exits and addresses. They fight for the one CPU,
# so each one's profile has the other's name.
test_counts_no_other_vm() {
  use_amd_host
  host "$SELF_TEST --format json >one.json & $SELF_TEST --format json >other.json; wait"
  assert_passed one.json registers
  assert_passed other.json registers
  assert_lacks "$(cat one.json other.json)" kvmprof-self-test
}

test_leaves_nothing_when_ended() {
  local before signal group
  use_amd_host
  before=$(list_leftovers)
  for signal in INT KILL; do
    group=$(host --background "exec env --default-signal $SELF_TEST")
    assert_eventually host 'pgrep -x kvmprof-reader && pgrep qemu && bpftool prog | grep -q kp_'
    # Only kvmprof gets it, so QEMU can't just end by the signal.
    host "kill -$signal \$(pgrep -o -g $group -x kvmprof)"
    assert_eventually leftovers_are "$before"
    assert_lacks "$(host cat /tmp/background.log)" 'The self-test'
  done
}

# The guest's symbol table is changed on its way to QEMU, so that two functions get wrong names.
test_fails_on_wrong_names() {
  use_amd_host
  stand_in bin/qemu-system-x86_64 <<'END'
[ "$1" = --version ] ||
  LC_ALL=C sed 's/fixed_frame/other_frame/; s/write_to_port/wrong_to_port/' /proc/self/fd/3 1<>/proc/self/fd/3
exec /usr/bin/qemu-system-x86_64 "$@"
END
  assert_status 1 host "PATH=$PWD/bin:\$PATH $SELF_TEST --format json"
  assert_only_failures 'long-chain wrong-stacks misplaced-exits'
  assert_json result.json '.checks[] | select(.id == "wrong-stacks").clue | contains(";other_frame")'
}

# BPF forgets which VM to take stacks of, which file is its disk, and its counts of exits. kvmprof
# isn't told.
# To delete a count of exits might lose nothing, just after a reading. So its third byte is set.
test_fails_when_bpf_maps_are_spoiled() {
  use_amd_host
  stand_in saboteur <<'END'
while sleep 1; do
  for map in kp_probed kp_disk_of; do
    bpftool --json map dump name $map | grep -o '"key":\[[^]]*' | tr '",' '  ' |
      sed "s/.*\[/map delete name $map key/" | bpftool batch file -
  done
  bpftool --json map dump name kp_exit_places | grep -o '"key":\[[^]]*],"value":\[[^]]*' | tr '][":,' ' ' |
    awk '{ $(NF - 13) = 1; print "map update name kp_exit_places", $0 }' | bpftool batch file -
done
END
  host --background nice -n -20 ./saboteur >/dev/null
  assert_status 1 host "$SELF_TEST --format json"
  echo "$stdout" | tee result.json | jq -c .
  assert_json result.json '[.checks[] | select(.state == "failed").id] |
    contains(["long-chain", "short-chain", "reads", "writes", "flushes", "bytes"])'
  assert_json result.json '.checks | any((.id | IN("msr", "port", "mmio")) and .state == "failed")'
  assert_json result.json '.checks[] | select(.id == "halted-ms") | .state == "ok"'
}

test_fails_and_says_why_without_btf() {
  use_amd_host
  assert_status 1 host unshare --mount sh -c "mount -t tmpfs none /sys/kernel/btf && $SELF_TEST"
  echo "$stdout"
  assert_matches "$stdout" '^Exits for CPUID +5,000 +- +exact  failed$'
  assert_matches "$stdout" '^The cost of the exit hooks could not be measured'
  assert_matches "$stdout" '^Note: .*BTF'
  assert_lacks "$stdout" virtserialport
}

# assert_refusal STATUS TEXT SCRIPT
assert_refusal() {
  assert_status "$1" host unshare --mount sh -c "$3"
  assert_contains "$stderr" "$2"
  assert_equal "$stdout" ''
}

test_says_what_it_lacks() {
  local before
  use_amd_host
  before=$(list_leftovers)
  assert_refusal 2 'starts a VM of its own' "$SELF_TEST --pid 1"
  assert_refusal 1 'needs root' "as-user $SELF_TEST"
  assert_refusal 1 "can't open /dev/kvm" "mount -t tmpfs none /dev && $SELF_TEST"
  assert_refusal 1 'needs VT-x or AMD-V' "mount --bind /dev/null /proc/cpuinfo && $SELF_TEST"
  assert_refusal 1 'needs QEMU' "PATH=$BUILD_DIR/host $SELF_TEST"
  assert_refusal 1 'set TMPDIR' "TMPDIR=/nowhere $SELF_TEST"
  stand_in bin/kvm <<<'/usr/bin/qemu-system-x86_64 "$@"; true'
  assert_refusal 1 'only starts QEMU' "PATH=$PWD/bin:$BUILD_DIR/host $SELF_TEST"
  assert_eventually leftovers_are "$before"
}

test_finds_qemu_where_distributions_put_it() {
  local place
  use_amd_host
  stand_in failing-qemu <<<'echo "warning: harmless" >&2; echo "no such machine" >&2; exit 1'
  for place in /usr/libexec/qemu-kvm /usr/libexec/bin/{qemu-kvm,kvm}; do
    assert_refusal 1 "has ended, and $place said 'no such machine'" \
      "mount -t tmpfs none /usr/libexec && install -D failing-qemu $place &&
        PATH=/usr/libexec/bin:$BUILD_DIR/host $SELF_TEST"
  done
}

test_passes_on_a_newer_kernel_and_qemu() {
  use_amd_host --kernel 6.12
  mkdir -p qemu/share
  cp -r "$(mended_emulator)"/usr/bin qemu
  cp "$(mended_emulator)"/usr/share/qemu/kvmvapic.bin qemu/share
  stand_in bin/qemu-system-x86_64 <<<"exec $PWD/qemu/bin/qemu-system-x86_64 \"\$@\" -L $PWD/qemu/share"
  host "PATH=$PWD/bin:\$PATH $SELF_TEST --format json" >result.json
  assert_passed result.json registers
  assert_json result.json '.machine | (.kernel | startswith("6.12")) and (.qemu | contains("version 10."))'
  assert_costs result.json
}

# This host does 200 million instructions a second, so its time says nothing of a real one's.
test_passes_on_intel() {
  use_host --vendor intel
  LAB_TIMEOUT=1200 host "$SELF_TEST --format json >result.json || true"
  assert_passed result.json search
  assert_costs result.json
}
