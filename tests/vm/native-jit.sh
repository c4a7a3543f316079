# shellcheck shell=bash disable=SC2154,SC2016
# The names that a JIT writes to /tmp/perf-PID.map, in perf's recordings and in kvmprof's own.

readonly STRANGER=4321

# assert_map_is_doubted REASON
assert_map_is_doubted() {
  assert_json <(kvmprof report profile --format json) '.functions[0].named == false and
    any(.gaps[]; .id == "file-jit-map-doubted" and (.summary | contains($reason)))' --arg reason "$1"
}

test_perf_data_takes_only_a_map_that_it_can_trust() {
  local map
  HOME=$PWD perf record -q -F 999 -e cpu-clock:u -o profile -- \
    sh -c 'ulimit -t 1; "$0"; true' "$SUBJECTS/little-jit"
  map=$(readlink map)
  read_profile
  assert_equal "$(weight cpu.folded ';first loop ')" "$(perf script -i profile -F ip,sym | grep -c 'first loop')"
  assert_json report.json '.functions[0].name == "first loop"'

  chown "$STRANGER" "$map"
  assert_map_is_doubted 'belongs neither'
  assert_contains "$(kvmprof report profile --format folded --symfs /)" 'first loop'
  chown 0 "$map"
  touch -d '1 hour ago' "$map"
  assert_map_is_doubted 'older than'
  mv "$map" moved
  ln -s "$PWD/moved" "$map"
  assert_map_is_doubted 'a link'
  rm "$map"
}

test_recording_follows_a_map_as_it_grows() {
  start_subject '' "$SUBJECTS/little-jit"
  launch_recorder kvmprof record --pid "$subject" -o profile
  await_recording has_stack ';first loop '
  touch go
  await_recording has_stack ';second loop '
  finish_recording
  kill "$subject"
  rm "$(readlink map)"
}

test_recording_leaves_a_map_of_another_user() {
  start_subject '' "$SUBJECTS/little-jit"
  chown "$STRANGER" "$(readlink map)"
  record_until '.samples >= 20' kvmprof record --pid "$subject"
  kill "$subject"
  rm "$(readlink map)"
  assert_json report.json '.functions[0].named == false and (.unnamed[0].remedy | contains("-perfmap"))'
}
