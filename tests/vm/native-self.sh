# shellcheck shell=bash
# The relay and the harness themselves, since every other test leans on them.

prepare() {
  guest_kernel 6.1
}

test_commands_keep_their_streams_and_status() {
  use_native_guest
  assert_status 7 guest 'echo out; echo err >&2; exit 7'
  assert_equal "$stdout/$stderr" out/err
  assert_status 137 guest 'kill -9 $$'
  assert_status 127 guest no-such-program argument
  assert_equal "$(guest printf '<%s>' 'a b' '' '$c')" '<a b><><$c>'

  head -c 300000 /dev/urandom >sent
  guest cat <sent >received
  cmp sent received || fail "bytes changed on the way"
}

test_commands_run_at_once() {
  use_native_guest
  guest 'mkfifo /tmp/meeting'
  guest 'cat /tmp/meeting; rm /tmp/meeting' >heard &
  guest 'echo hello >/tmp/meeting'
  wait $!
  assert_equal "$(<heard)" hello
}

count_sleepers() {
  guest 'ps | grep -c "sleep 424[2]"; true'
}

has_sleepers() {
  [[ $(count_sleepers) == "$1" ]]
}

test_command_that_runs_out_of_time_is_ended() {
  use_native_guest
  LAB_TIMEOUT=1 assert_status 124 guest sleep 4242
  assert_eventually has_sleepers 0
}

test_background_jobs_end_with_the_test() {
  local job
  use_native_guest
  job=$(guest --background sleep 4242)
  assert_status 0 guest kill -0 "$job"
  assert_eventually has_sleepers 1
  end_background_jobs
  assert_eventually has_sleepers 0
}

test_harness_reports_each_way_to_fail() {
  assert_sample_run 1 <<'TESTS'
  test_passes() { assert_at_least 2.5 2; }
  test_skips() { skip "no such thing"; }
  test_unequal() { assert_equal 1 2; }
  test_no_number() { assert_at_most "" 2; }
  test_null() { echo '{}' >a.json; assert_json a.json .missing; }
  test_hidden_failure() { (assert_contains abc d) || true; }
  test_command_fails() { false; true; }
  test_argument_fails() { assert_equal "$(echo right; false)" right; }
  test_absent_from_nothing() { assert_lacks "" secret; }
  test_name_is_there() { assert_lacks_name "main;spin 1" spin; }
  test_name_is_only_a_part() { assert_lacks_name "main;_raw_spin_lock_[k] 1" spin; }
  test_recording_ends() { launch_recorder sh -c 'echo >profile'; await_recording false; }
  test_downloads() { unpack_packages bookworm hostname; }
TESTS
  assert_matches "$stdout" '^ok 1 - sample.sh:test_passes '
  assert_matches "$stdout" '^ok 2 - sample.sh:test_skips # SKIP no such thing$'
  assert_matches "$stdout" '^ok [0-9]+ - sample.sh:test_name_is_only_a_part '
  assert_equal "$(grep -c '^not ok' <<<"$stdout")" 10 "the number of failures"
  assert_contains "$stdout" "a test is fetching hostname from bookworm; do that in its file's prepare()"
}

test_harness_ends_a_test_that_hangs() {
  assert_sample_run 1 <<'TESTS'
  time_limit=1
  prepare() { sleep 2; }
  test_hangs() { sleep infinity; }
TESTS
  assert_matches "$stdout" '^not ok 1 - sample.sh:test_hangs '
  assert_contains "$stdout" 'Ran out of time'
}

test_unknown_emulator_is_not_patched() {
  cp /usr/bin/qemu-system-x86_64 qemu
  echo >>qemu
  cp qemu before
  assert_status 1 bash -c '. "$LAB_SOURCE/lib/all.sh"; mend_emulator qemu'
  assert_contains "$stderr" "not known to fit the QEMU with SHA-256 $(sha256sum <qemu | cut -d' ' -f1)"
  cmp before qemu
}

test_every_lab_group_is_in_the_manual() {
  assert_status 1 "$TOP/tests/run.sh" --group none
  assert_equal "${stderr#*choose one of: }" \
    "$(sed -n '/^## Lab groups/,/^### /s/^| `\([a-z0-9-]*\)` .*/\1/p' "$TOP/docs/testing.md" | xargs)"
}

# CI runs none of them, and would not notice that a change to the harness has broken one.
test_every_lab_group_loads() {
  local file
  for file in "$TOP"/tests/vm/lab-*.sh; do
    assert_status 0 "$TOP/tests/vm/harness/one-test" "$file"
    assert_matches "$stdout" '^test_'
  done
}

test_percent_ignores_stacks_outside_the_whole() {
  printf '%s\n' 'main;spin 3' 'cut;spin 1' 'main;other 4' >cpu.folded
  assert_equal "$(percent cpu.folded '^main;' ';spin ')" 75
}
