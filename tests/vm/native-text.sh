# shellcheck shell=bash disable=SC2154,SC2016
# The text that people read, on saved profiles of real VMs.

SAVED=$TOP/tests/unit/data

# list_titles: the first two words of each part of the report in stdout.
list_titles() {
  awk 'previous == "" { print $1, $2 } { previous = $0 }' <<<"$stdout" | paste -sd,
}

test_summaries_fit_a_screen_and_lead_on() {
  local profile
  for profile in "$SAVED"/{hung-write,pgbench,throttled,qcow2-allocating}.kvmprof; do
    cp "$profile" "it's.kvmprof"
    assert_status 0 kvmprof report "it's.kvmprof" --format summary --no-inline
    assert_at_most "$(fold -w 80 <<<"$stdout" | wc -l)" 37
    assert_matches "$stdout" '^1\. [a-z0-9-]+: '
    assert_matches "$stdout" '^Guest process +CPU'
    assert_status 0 sh -c "$(sed -n '$s/^Next: //p' <<<"$stdout") --no-inline"
    assert_matches "$stdout" '^Heaviest stacks, as shares of the .* (blocked time|without a CPU|disk time)$'
  done
}

test_doubts_come_first() {
  assert_status 0 kvmprof report "$SAVED/hung-write.kvmprof" --no-inline
  assert_contains "$(head -n 4 <<<"$stdout")" 'too few to trust'
  assert_matches "$stdout" '^ +105 .* MSR TSC_DEADLINE in native_write_msr_\[g\]$'
  assert_matches "$stdout" '^ +50 .* HLT: the guest went idle$'
  assert_equal "$(grep -c 'kvm-pit\|^Idle: ' <<<"$stdout")" 1
}

test_tables_follow_the_findings() {
  assert_status 0 kvmprof report "$SAVED/starved.kvmprof" --no-inline
  assert_matches "$(list_titles)" 'The vCPUs,Share of,Who took,.*Disk vda:'
  assert_matches "$stdout" '^ 40\.7% +13\.0 s  kvmprof itself$'
  assert_status 0 kvmprof report "$SAVED/qcow2-allocating.kvmprof" --no-inline
  assert_matches "$(list_titles)" 'The vCPUs,Disk vdb:,.*Share of,Who took'
}

# QEMU had SIGSTOP for 6.5 s, from about 19 s.
test_diff_of_two_ranges() {
  cp "$SAVED/stopped.kvmprof" one
  assert_status 0 kvmprof diff one --before 0,16 --after 17,27 --no-inline
  assert_matches "$stdout" '^After: one, of '
  assert_matches "$stdout" '^  From 17 s to 27 s of '
  assert_matches "$stdout" '^New: vm-stalled'
  kvmprof diff - --before 17,27 --after 30,50 --no-inline --format json < <(cat one) >diff.json
  kvmprof report one --time 17,27 --no-inline --format json >report.json
  assert_equal "$(jq -c '.before | [.samples, .loss]' diff.json)" "$(jq -c '[.samples, .loss]' report.json)"
  assert_json diff.json '.after.file == "-" and any(.findings[]; .id == "vm-stalled" and .change == "went")'
  assert_error 2 'give both --before and --after' diff one --after 17,27
  assert_error 2 '--before 5,2 is empty' diff one --before 5,2 --after 17,27
  assert_error 2 'Unknown option --after' report one --after 17,27
}

test_diff_opens_with_what_got_worse() {
  cp "$SAVED"/qcow2-allocat{ed,ing}.kvmprof .
  assert_status 0 kvmprof diff qcow2-allocat{ed,ing}.kvmprof --no-inline
  assert_matches "$stdout" '^Before: qcow2-allocated.kvmprof, of vm1'
  assert_matches "$stdout" '^After: qcow2-allocating.kvmprof, of vm1'
  assert_matches "$(grep -m 1 -E '^(worse|better)' <<<"$stdout")" '^worse .*Disk vdb.* 4\.1 ms +90\.3 ms$'
}
