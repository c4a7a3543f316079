# shellcheck shell=bash
# The relay and the harness themselves, since every other test leans on them.

slow_tests=(test_oldest_and_frame_pointer_guests_boot)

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

test_command_that_runs_out_of_time_is_ended() {
  use_native_guest
  LAB_TIMEOUT=1 assert_status 124 guest sleep 4242
  assert_eventually 60 guest '! ps | grep -q "sleep 424[2]"'
}

test_background_jobs_end_with_the_test() {
  local job
  use_native_guest
  job=$(guest --background sleep 4242)
  assert_status 0 guest kill -0 "$job"
  end_background_jobs
  assert_eventually 60 guest '! ps | grep -q "sleep 424[2]"'
}

test_harness_reports_each_way_to_fail() {
  cat >sample.sh <<'TESTS'
  time_limit=10
  test_passes() { assert_at_least 2.5 2; }
  test_skips() { skip "no such thing"; }
  test_unequal() { assert_equal 1 2; }
  test_no_number() { assert_at_most "" 2; }
  test_null() { echo '{}' >a.json; assert_json a.json .missing; }
  test_hidden_failure() { (assert_contains abc d) || true; }
  test_command_fails() { false; true; }
  test_hangs() { sleep 600; }
TESTS
  sed -i 's/^ *//' sample.sh
  LAB_DIR=$WORK/lab assert_status 1 "$TOP/tests/vm/run" sample.sh
  assert_matches "$stdout" '^ok 1 - sample.sh:test_passes '
  assert_matches "$stdout" '^ok 2 - sample.sh:test_skips # SKIP no such thing$'
  assert_equal "$(grep -c '^not ok' <<<"$stdout")" 6 "the number of failures"
}

test_percent_ignores_stacks_outside_the_whole() {
  printf '%s\n' 'main;spin 3' 'cut;spin 1' 'main;other 4' >cpu.folded
  assert_equal "$(percent cpu.folded '^main;' ';spin ')" 75
}

test_oldest_and_frame_pointer_guests_boot() {
  use_native_guest --kernel 5.10
  assert_matches "$(guest uname -r)" '^5\.10\.'
  use_native_guest --kernel frame-pointer
  assert_status 1 guest grep -q orc_unwind /proc/kallsyms
  assert_status 0 guest test -e /sys/kernel/btf/virtio_blk
}
