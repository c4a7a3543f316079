# shellcheck shell=bash disable=SC2154,SC2016
# The reader on a saved image of a real kernel's RAM, which is then spoilt in ways that no guest can be asked to.

prepare() {
  guest_kernel 6.1
}

save_guest() {
  parse_guest_options
  use_native_guest
  start_threads parked 200
  mount_cgroups
  guest "echo '+cpu +memory' >$CGROUPS/cgroup.subtree_control; cd $CGROUPS; for i in \$(seq 20); do mkdir -p \$i/inner; echo 9M >\$i/memory.max; done"
  entry=$(save_bare_ram "$NATIVE_DIR" ram)
}

# survey SECONDS [MODE...]: leaves what it printed in $stdout.
survey() {
  assert_status 0 "$SUBJECTS/survey-image" "$BUILD_DIR/host/kvmprof-reader" ram "$entry" "$@"
  echo "${*:2}: $(xargs -d '\n' <<<"$stdout")"
  assert_matches "$stdout" "^surveys $(($1 + 1))$"
}

count_tasks() {
  sed -n 's/^tasks //p' <<<"$stdout"
}

test_walks_end_and_gaps_are_told() {
  local seed
  save_guest
  survey 2
  assert_lacks "$stdout" gap
  assert_near "$(count_tasks)" 206 3 "the tasks that wait"

  # They are far more than it may take stacks of.
  survey 2 stir
  assert_near "$(count_tasks)" 206 25 "the tasks that wait, when all keep stirring"

  for seed in 1 2 3; do
    survey 2 spoil "$seed"
    assert_at_least "$(sed -n 's/^spoiled //p' <<<"$stdout")" 20 "the spoiled pointers"
  done

  survey 1 rename nivcsw
  assert_matches "$stdout" '^gap guest-tasks: '
  assert_equal "$(count_tasks)" 0.0
  survey 1 rename times_prev
  assert_matches "$stdout" '^gap guest-counters: .*: cpu_some, memory_some, memory_full, io_some, io_full$'
  survey 1 rename throttled_time
  assert_matches "$stdout" '^gap guest-counters: .*: cgroups$'
  rm ram
}
