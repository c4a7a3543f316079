# shellcheck shell=bash disable=SC2154,SC2016
# The page and the exports, of a real VM.

prepare() {
  fetch_lab
  fetch_consumers
}

record_disk_writes() {
  use_guest
  guest --background 'while :; do dd if=/dev/zero of=/dev/vda bs=1M count=200 oflag=direct; done' >/dev/null
  record_at_least 500 10 host kvmprof --domain vm1 -F 199
}

test_page_has_the_numbers_of_the_report() {
  # The page needs a finding with a stack, and this one doesn't depend on the machine's speed.
  use_guest --disk-driver "cache='none' io='threads'"
  spoil_guest
  write_to_disk
  limit_host_writes 20
  load_kernel syscalls
  record_at_least 500 10 host kvmprof --domain vm1 -F 199
  assert_json report.json 'any(.findings[]; .id == "slow-storage")'
  assert_contains "$stderr" 'Open profile.html'
  node "$JS/screenshot.js" profile.html page.png
  end_background_jobs
  load_kernel zero
  assert_status 0 host kvmprof record --domain vm1 --duration 6 -o other
  PROFILE=profile OTHER_PROFILE=other node "$JS/page.test.js"
  PROFILE=profile node "$JS/page-names.test.js"
}

test_exports_follow_views_and_filters() {
  local view type microseconds
  record_disk_writes
  assert_exports_have_all_samples
  assert_exports_have_all_samples --role worker,vcpu --time 2,5.5
  go tool pprof -symbolize=none -raw export.pb.gz >raw
  assert_matches "$(<raw)" 'domain:\[vm1\] layer:\[guest-kernel\] role:\[vcpu\] thread:\[CPU 0/KVM\]'
  assert_matches "$(<raw)" "/usr/bin/qemu-system-x86_64 $(build_id_of /usr/bin/qemu-system-x86_64)"

  for view in wait:delay io:io; do
    type=${view#*:} view=${view%:*}
    microseconds=$(flamegraph_total --view "$view" --time 1,9)
    assert_near "$(pprof_total "$type" --view "$view" --time 1,9)" "$microseconds" 0.1 "pprof's $view"
    assert_near "$(jq -n "1000 * $(firefox_total --view "$view" --time 1,9)")" "$microseconds" 0.1 \
      "the Firefox Profiler's $view"
  done
}

test_hostile_process_names() {
  local name
  use_guest
  for name in '</script>"'\''' 'a;b 1\nc' '\033[2J\033]0;x\007' '\377\300\200'; do
    guest --background sh -c 'exec kernel-load zero "$(printf "$0")"' "$name" >/dev/null
  done
  record_at_least 400 5 host kvmprof --domain vm1 -F 199
  echo "$stdout" >summary
  assert_harmless summary
  assert_equal "$(grep -oP '\[process: [^;]*\\x[^;]*\];' cpu.folded | sort -u | wc -l)" 3
  assert_names_stay_text 'vfs_read'
  assert_contains "$(<names.folded)" "[process: </script>\"'];"
}
