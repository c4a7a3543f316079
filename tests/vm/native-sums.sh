# shellcheck shell=bash disable=SC2154,SC2016
# Saved profiles on which figures once didn't add up. They had these faults:
#   starved: both vCPUs queued for over 60% of the time, and dd's 25 writes took 1.2 s.
#   throttled: a quota of 30% of one CPU.
#   stopped: QEMU had SIGSTOP for 6.5 s, from about 19 s.
#   pgbench: two workers' first states count from long before the recording.
#   qcow2-small-cache: the ends of many requests were missed.

readonly SAVED=$TOP/tests/unit/data

# saved NAME OPTION...: writes report.json and report.txt.
saved() {
  kvmprof report "$SAVED/$1.kvmprof" --no-inline "${@:2}" --format json >report.json
  kvmprof report "$SAVED/$1.kvmprof" --no-inline "${@:2}" >report.txt
}

test_saved_profiles_add_up() {
  local profile
  for profile in "$SAVED"/*.kvmprof; do
    assert_sums_hold "$profile"
  done
}

# spoil FILE SED-SCRIPT COMPLAINT
spoil() {
  cp -r sound spoilt
  sed -i -E "$2" "spoilt/$1"
  assert_contains "$(list_broken_sums spoilt)" "$3"
  rm -r spoilt
}

test_each_check_across_formats_can_fail() {
  mkdir sound
  gather_sums "$SAVED/throttled.kvmprof" sound
  assert_equal "$(list_broken_sums sound)" ''
  spoil cpu 1d 'samples in JSON and folded'
  spoil wait 1d 'waits in JSON and folded'
  spoil io 1d 'I/O in JSON and folded'
  spoil firefox 's/"weight":\[1/"weight":[2/' 'samples in JSON and firefox'
  spoil text 's/415 samples/414 samples/' 'samples in JSON and text'
  spoil text 's/ 100%/ 101%/' 'a share is 101%'
  spoil parts 's/"wall_ns" : /&1/' 'wall_ns of the whole and of its ranges'
  spoil json 's/CPU for 77/CPU for 53/' 'cpu-throttled says 53'
  spoil parts 's/"id" : "guest-[a-z-]*"/"id" : "sums"/' 'samples of guest programs'
}

test_io_stacks_are_held_to_the_disks() {
  saved starved
  assert_json report.json '([.submitters[].time_ns] | add / 1e8 | round) == 12 and
    ([.submitters[].count] | add) == 25 and .submitters[0].process == "dd" and .submitters[0].time_ns > 1.1e9'
  saved qcow2-small-cache
  assert_json report.json '([.submitters[].time_ns] | add / 1e8 | round) == 48'
}

test_stopped_time_is_no_exits() {
  saved stopped --time 24,28
  assert_json report.json '([.exits[].time_ns] | add) < 1e9 and all(.findings[]; .id != "exit-storm")'
}

test_time_is_held_to_the_recording_and_none_is_dropped() {
  saved pgbench
  assert_json report.json '([.budget[].wall_ns] | max) <= .duration_ns and
    ([.waits[].time_ns] | add / 1e8 | round) == 39 and
    any(.waits[]; .cause == "no-stack" and .stack == ["[stack cut: not-taken]"])'
}

test_finding_quotes_the_table() {
  local share
  saved pgbench --time 4,8
  share=$(awk '/^CPU 0\/KVM/ { print $10; exit }' report.txt)
  assert_matches "$share" '^(69|70)\.[0-9]%$'
  assert_contains "$(<report.txt)" "CPU 0/KVM waited for a host CPU for $share"
}

test_one_range_applies_to_everything() {
  saved throttled --time 3.1,3.4
  assert_contains "$(<report.txt)" 'From 3.1 s to 3.4 s of 15.0 s; a second that is cut counts pro rata'
  assert_json report.json '.range | .from_ns == 3.1e9 and .to_ns == 3.4e9 and .pro_rata'
  assert_json report.json '(.budget[0].wall_ns / 1e7 | round) == 30 and .exits[0].count > 0 and
    .disks[0].write.host.time_ns > 0'
  saved throttled --time 3.4,3.6
  assert_json report.json '([.exits[].time_ns] | add) <= ([.budget[] | .kvm_ns + .qemu_ns] | add) + 1000'
  saved throttled --time 11,15
  assert_json report.json '[.findings[].id] == ["cpu-throttled"]'
}

test_table_for_the_whole_vm_says_so() {
  saved throttled --role vcpu --view io
  assert_matches "$(<report.txt)" '^Disk vda, for the whole VM'
  assert_contains "$(<report.txt)" 'No request to the host came from the chosen threads'
  assert_lacks "$(<report.txt)" 'No disk request began'
}

test_report_and_diff_give_one_share() {
  saved throttled
  assert_matches "$(<report.txt)" '^worker \(3\) .* 12\.6% +0%$'
  assert_matches "$(kvmprof diff "$SAVED"/{throttled,starved}.kvmprof --no-inline)" '^  worker: throttled +12\.6% '
}

test_cut_stacks_keep_their_reasons() {
  saved stopped
  assert_json report.json '.stacks.cut == { "bad-address": 1, "copy-ended": 1 }'
}

test_large_input_may_be_piped_or_compressed() {
  saved starved
  # What follows the last chunk is skipped, and makes it too large to be held in memory.
  { cat "$SAVED/starved.kvmprof" && head -c 20M /dev/zero; } >padded
  gzip -1 <padded >packed
  for file in padded packed; do
    assert_json <(kvmprof report <(cat $file) --no-inline --format json 2>/dev/null) \
      '.budget == $plain[0].budget' --slurpfile plain report.json
  done
}
