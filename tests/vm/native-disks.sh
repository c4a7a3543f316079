# shellcheck shell=bash disable=SC2154,SC2016
# Saved profiles of the block layer's faults, from before the guest's side was timed. Each has its load on vdb:
#   qcow2-allocating: small writes to a new image. qcow2-allocated: the same, to a preallocated one.
#   qcow2-small-cache: small reads, with too small a cache for the tables.
#   encrypted: large writes to LUKS.

readonly SAVED=$TOP/tests/unit/data

findings_of() {
  kvmprof report "$SAVED/$1.kvmprof" --no-inline --format json | jq -r '[.findings[].id] | join(",")'
}

test_saved_profiles_get_what_they_prove() {
  # In these two, the VM's threads also queued behind each other for 30% of the time.
  assert_equal "$(findings_of qcow2-allocating)" qcow2-allocation,cpu-contention
  assert_equal "$(findings_of qcow2-small-cache)" qcow2-cache-misses,cpu-contention
  assert_equal "$(findings_of encrypted)" disk-encryption
  assert_equal "$(findings_of qcow2-allocated)" ''
}

test_diff_names_the_setting_and_the_winner() {
  local pair=("$SAVED"/qcow2-allocat{ed,ing}.kvmprof --no-inline)
  assert_status 0 kvmprof diff "${pair[@]}"
  assert_matches "$(grep -A 1 '^Settings that differ' <<<"$stdout")" '^  vdb image: .*full.qcow2 -> .*new.qcow2'
  assert_matches "$stdout" '^  Latency +4.1 ms \+-[0-9]+% +90.3 ms \+-[0-9]+%'
  assert_matches "$stdout" '^For disk vdb, before was better: 18.6 times the throughput'
  kvmprof diff "${pair[@]}" --disk vdb --format json >diff.json
  assert_json diff.json '[.tuning[] | [.disk, .better, (.latency_ns.after / 1e6 | round)]] == [["vdb", "before", 90]]'
}

test_one_disk_is_chosen() {
  local profile=$SAVED/qcow2-allocating.kvmprof
  kvmprof report "$profile" --no-inline --disk vdb --format json >report.json
  kvmprof report "$profile" --no-inline --disk vdb --format folded >io.folded
  assert_json report.json '.view == "io" and [.disks[].name] == ["vdb"] and
    ([.submitters[].time_ns] | add) == ([.disks[0][] | objects.host.time_ns] | add)'
  assert_equal "$(percent io.folded ';\[disk: vdb\];' .)" 100 "the share of stacks that name the disk"
  assert_status 1 kvmprof report "$profile" --disk sdz
  assert_matches "$stderr" 'sdz.*vdb'
}

test_diff_compares_like_with_like() {
  replay "$TOP/tests/replay/requests.journal" >without-guest
  replay "$TOP/tests/replay/guest_counts.journal" >with-guest
  kvmprof report with-guest --no-inline --format json >report.json
  kvmprof diff without-guest with-guest --no-inline --format json >diff.json
  assert_json diff.json '.tuning[0] | .timed_by == "qemu" and .latency_ns.after_noise == null and
    (.latency_ns.after - $mean | fabs) <= 1' --argjson mean \
    "$(jq '[.disks[0][] | objects.qemu | values] | (map(.time_ns) | add) / (map(.count) | add)' report.json)"
}

test_diff_ranks_a_hung_disk_last() {
  replay "$TOP/tests/replay/slow_network.journal" >slow
  replay "$TOP/tests/replay/hung_request.journal" >hung
  assert_status 0 kvmprof diff slow hung --no-inline
  assert_matches "$stdout" '^For disk vdb, before was better: after, requests were under way'
}

# Not every kernel can hook its file system.
test_limit_of_an_untimed_disk_is_named() {
  write_reading_disk reading
  start_qemu limit -drive file=reading,format=raw,if=virtio,throttling.iops-total=10
  assert_status 0 kvmprof record --pid "$qemu" --duration 0.5 -o profile
  kvmprof report profile --no-inline --format json >report.json
  assert_json report.json '.facts["disk.0.limits"] == "throttling.iops-total=10" and
    (.facts["disk.0.timed"] == "yes" or any(.gaps[].summary; contains("limit, throttling.iops-total=10")))'
}
