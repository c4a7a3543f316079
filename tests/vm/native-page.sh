# shellcheck shell=bash disable=SC2154,SC2016
# The page and the exports, where no KVM is needed.

prepare() {
  fetch_consumers
}

# The page group recorded these two, and runs the same checks on fresh ones.
test_page_has_the_numbers_of_the_report() {
  PROFILE=$TOP/tests/js/data/slow-disk.kvmprof OTHER_PROFILE=$TOP/tests/js/data/busy-guest.kvmprof \
    node "$JS/page.test.js"
}

test_page_answers_ordinary_tasks() {
  "$SUBJECTS/make-profile" burst >burst.kvmprof
  PROFILE=$TOP/tests/unit/data/pgbench.kvmprof node "$JS/page-tasks.test.js"
}

test_page_marks_stalls() {
  PROFILE=$TOP/tests/unit/data/stopped.kvmprof node "$JS/page-stalls.test.js"
}

test_page_shows_the_inside_of_the_guest() {
  replay "$TOP/tests/replay/debian_guest_swapping.journal" >profile
  PROFILE=profile node "$JS/page-guest.test.js"
}

test_page_shows_the_network() {
  replay "$TOP/tests/replay/net_full_ring.journal" >profile
  PROFILE=profile node "$JS/page-net.test.js"
}

test_page_chooses_a_process() {
  "$SUBJECTS/make-profile" processes >profile
  PROFILE=profile node "$JS/page-processes.test.js"
}

test_pprof_is_headed_by_qemu() {
  kvmprof report "$TOP/examples/profiles/slow-disk.kvmprof" --view io --format pprof -o export.pb.gz
  assert_contains "$(go tool pprof -symbolize=none -top export.pb.gz)" 'File: qemu-system-x86_64'
}

test_exports_have_the_process() {
  local tags
  "$SUBJECTS/make-profile" processes >profile
  assert_equal "$(pprof_total samples --process postgres)" 350 "pprof's total"
  tags=$(go tool pprof -symbolize=none -sample_index=samples -tags export.pb.gz | tr -d '\n')
  assert_matches "$tags" 'cgroup: .*: /db.slice .*pid: .*: 13.*process: .*: postgres .*program: .*: /usr/bin/postgres'
  assert_lacks "$(go tool pprof -symbolize=none -raw export.pb.gz | sed -n '/^Mappings/,$p')" postgres
  assert_equal "$(firefox_total --process 'g*')" 50 "the Firefox Profiler's total"
  assert_equal "$(flamegraph_total --process 20)" 50 "flamegraph.pl's total"
  kvmprof annotate profile main --process gzip --format json >annotated.json
  assert_json annotated.json '.functions[0].total == 50'
  assert_error 1 "No process matches 'nginx'" report profile --process nginx
  assert_error 1 "No process matches 'nginx'" diff profile profile --process nginx
}

test_hostile_symbols() {
  "$SUBJECTS/make-profile" hostile >profile
  assert_names_stay_text '</script><script>window.pwned=1</script>'
  assert_equal "$(awk -F ';' '{ print NF }' names.folded | uniq -c | xargs)" '11 5' "lines and frames"
  kvmprof annotate profile '\x1b\x5b2J\x1b\x5d0\x3btitle\x07' >annotated
  assert_harmless annotated
  # This error comes from the process without privileges, which hands it over as it is.
  assert_status 1 kvmprof annotate profile $'missing\e]0;title\a'
  assert_contains "$stderr" 'missing\x1b]0;title\x07'
}

test_page_is_saved_beside_the_profile() {
  start_subject split
  assert_status 0 kvmprof --pid "$subject" --duration 0.3 -o first.kvmprof
  assert_equal "$(stat -c %a first.html)" 600
  assert_status 0 kvmprof --pid "$subject" --duration 0.3 -o first.kvmprof
  assert_contains "$stderr" 'Open first.html'

  echo mine >notes.html
  assert_status 0 kvmprof --pid "$subject" --duration 0.3 -o notes
  assert_contains "$stderr" 'No page is saved'
  assert_equal "$(<notes.html)" mine
  assert_status 0 kvmprof record --pid "$subject" --duration 0.3 -o plain
  [[ ! -e plain.html ]] || fail "record saved a page"
  assert_status 2 script -qec 'kvmprof report plain --format pprof' /dev/null
  assert_contains "$stdout" 'name a file with -o'
}

test_perf_data_and_empty_profiles_have_pages() {
  local name faults
  perf record -q -N -e page-faults -c 1 -g -o profile -- ls /usr/bin >/dev/null
  assert_exports_have_all_samples
  # At a frequency, each sample stands for another number of faults.
  perf record -q -N -e page-faults -F 4000 -g -o profile -- ls /usr/bin >/dev/null
  faults=$(perf script -i profile -F period | jq -s add)
  assert_equal "$(firefox_total)" "$faults" "the Firefox Profiler's total"
  assert_equal "$(flamegraph_total)" "$faults" "flamegraph.pl's total"
  sleep infinity &
  kvmprof record --pid $! --duration 0.2 -o empty >/dev/null
  for name in profile empty; do
    kvmprof report "$name" --format html -o page.html
    node "$JS/screenshot.js" page.html "$name.png"
  done
}
