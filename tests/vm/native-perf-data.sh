# shellcheck shell=bash disable=SC2154,SC2016
# Recordings that perf itself makes here, and those of a corpus if there is one.

prepare() {
  guest_kernel 6.1
}

# It is killed after that many seconds of CPU time, so a busy machine gives as many samples.
readonly RUN_SUBJECT='ulimit -t "$0"; ./known-chain "$1"; [ $? = 137 ]'

# perf_record PERF-OPTION...: records ./known-chain, into `profile`.
perf_record() {
  [[ -e known-chain ]] || build_subject -fno-omit-frame-pointer
  HOME=$PWD perf record -q -F 999 -o profile "$@" -- sh -c "$RUN_SUBJECT" 1 split
}

count_by_perf() {
  perf script -i "$1" -F tid 2>/dev/null | grep -c .
}

assert_known_chain() {
  assert_at_least "$(percent cpu.folded "$TO_MAIN;outer;inner;[a-z_]+;spin[; ]" ';spin[; ]')" 99
}

test_dwarf_in_every_form() {
  local options
  for options in '' -z --buildid-mmap '--buildid-mmap -z'; do
    # shellcheck disable=SC2086
    perf_record -e cpu-clock --call-graph dwarf $options
    read_profile
    assert_json report.json '.samples == $n and .samples > 100' --argjson n "$(count_by_perf profile)"
    assert_known_chain
  done
  gzip <profile | kvmprof report - --format folded | cmp - cpu.folded
}

test_pipe_on_stdin() {
  perf_record -e cpu-clock --call-graph dwarf -z -o - | tee piped |
    kvmprof report - --format folded >cpu.folded
  assert_known_chain
  kvmprof report piped --format folded | cmp - cpu.folded
}

test_frame_pointers() {
  perf_record -e cpu-clock -g
  read_profile
  assert_at_least "$(percent cpu.folded ';main;outer;inner;' ';spin[; ]')" 99
  # libc has no frame pointers, so no chain gets through it.
  assert_equal "$(percent cpu.folded '^known-chain;\[stack cut: [a-z-]+\];__libc' ';spin[; ]')" 100
}

test_several_events() {
  perf_record -e cpu-clock,page-faults/period=1/
  read_profile
  assert_json report.json '.samples == $n and any(.gaps[]; .summary | startswith("Only cpu-clock"))' \
    --argjson n "$(perf script -i profile -F event | grep -c cpu-clock)"
  read_profile --event page-faults
  assert_json report.json '.samples == $n and .functions[0].self_ns == null' \
    --argjson n "$(perf script -i profile -F event | grep -c page-faults)"
  read_profile --event cpu-clock
  assert_json report.json '.functions[0] | .name == "spin" and .self_ns > 0'
  assert_status 1 kvmprof report profile --event cycles
  assert_matches "$stderr" "no event 'cycles'.*cpu-clock"
}

# sum_stacks: adds up the folded stacks on stdin that reach main, from there on.
sum_stacks() {
  sed -nE 's/;\[stack cut: [a-z-]+\]//g; s/^.*;main;/main;/p' |
    awk '{ sum[$1] += $2 } END { for (stack in sum) print stack, sum[stack] }' | sort
}

# assert_stacks_as_perf_has_them EVENT [period]: each sample counts once, or by its period.
assert_stacks_as_perf_has_them() {
  local ours
  ours=$(kvmprof report profile --event "$1" --no-inline --format folded | sum_stacks)
  assert_contains "$ours" 'main;outer;inner;'
  assert_equal "$ours" "$(perf script -i profile --no-inline -F "event,ip,sym${2:+,$2}" |
    awk -v RS= -F '\n' -v event="$1" '$1 ~ event {
      stack = ""
      for (i = NF; i > 1; i--) { split($i, frame, " "); stack = stack ";" frame[2] }
      print stack, ($1 + 0 > 0 ? $1 + 0 : 1) }' | sum_stacks)"
}

test_counts_of_a_group() {
  build_subject -fno-omit-frame-pointer
  start_subject split ./known-chain
  # The msr events count but can't sample, like many of a CPU's own.
  local counted=msr/tsc/
  [[ -e /sys/bus/event_source/devices/msr/events/tsc ]] || skip "needs the event $counted"
  HOME=$PWD perf record -q -g -e "{cpu-clock:u,$counted}:S" -o profile -p "$subject" -- \
    sh -c 'until [ "$(stat -c %s profile)" -gt 100000 ]; do sleep 0.1; done'
  kill "$subject"
  assert_stacks_as_perf_has_them "$counted" period
  assert_json <(kvmprof report profile --event "$counted" --format json) 'any(.gaps[]; .id == "event-counted")'
}

test_folder_of_threads() {
  perf_record -e cpu-clock:u -g --threads -z -d -s --sample-cpu
  assert_stacks_as_perf_has_them cpu-clock
  assert_error 1 'give the whole folder' report profile/data
  mv profile/data.0 profile/data.4000
  assert_error 1 'a part of it is missing' report profile
}

# Not every kernel has a /proc/kcore, so the folder is made by hand.
test_folder_with_its_kernels_symbols() {
  mkdir -p profile/kcore_dir
  HOME=$PWD perf record -q -e cpu-clock:k -o profile/data -- dd if=/dev/zero of=/dev/null bs=1M count=2000
  sed -E 's/ [tT] [a-z]\S*/&_as_saved/' /proc/kallsyms >profile/kcore_dir/kallsyms
  assert_contains "$(kvmprof report profile --format folded)" '_as_saved_[k]'
}

test_vdso_without_a_build_id() {
  build_subject
  perf record -q -F 999 -e cpu-clock:u --call-graph dwarf -z -o - -- sh -c "$RUN_SUBJECT" 1 libraries >profile
  read_profile
  assert_json report.json 'any(.functions[]; .module == "vdso")'
  assert_at_least "$(percent cpu.folded "$TO_MAIN;call_libraries" '^known-chain')" 99
  # The kernel of an earlier boot may have been another build.
  touch -d 2001-01-01 profile
  assert_json <(kvmprof report profile --format json) 'any(.unnamed[]; .path == "vdso" and (.remedy | contains("perf archive")))'
}

test_recording_that_was_killed() {
  local recorder
  build_subject
  start_subject split ./known-chain
  perf record -q -F 999 -e cpu-clock --call-graph dwarf -o profile -p "$subject" &
  recorder=$!
  # shellcheck disable=SC2317 # The harness calls it.
  is_large() { [[ -e profile && $(stat -c %s profile) -gt 2000000 ]]; }
  assert_eventually is_large
  kill -KILL "$recorder" "$subject"
  wait "$recorder" || true
  read_profile
  assert_json report.json '.samples > 200 and any(.gaps[]; .id == "file-unfinished")'
  assert_known_chain
}

test_rebuilt_program_is_not_trusted() {
  perf_record -e cpu-clock --call-graph dwarf
  build_subject -O1
  read_profile
  assert_json report.json '.functions[0].named == false and .stacks.cut["no-file"] > 100 and
    (.unnamed[0].remedy | contains("--symfs"))'
  HOME=$PWD read_profile
  assert_known_chain
}

test_program_overwritten_in_place_is_not_trusted() {
  perf_record -e cpu-clock --call-graph dwarf -o - >profile
  mv known-chain recorded
  build_subject -O1
  cp known-chain recorded
  mv recorded known-chain
  read_profile
  assert_json report.json '.functions[0].named == false'
}

# perf takes the build ID at its end, from whatever file is at the path by then.
test_program_replaced_while_perf_runs_gets_no_names() {
  local replace
  for replace in mv cp 'rm known-chain && cp'; do
    build_subject -Dspin=never_ran
    mv known-chain next
    build_subject
    HOME=$PWD perf record -q -F 999 -e cpu-clock -o profile -- \
      sh -c "$RUN_SUBJECT && $replace next known-chain" 1 split
    [[ $replace != mv ]] || touch known-chain
    HOME=$PWD read_profile
    assert_lacks "$(<cpu.folded)" never_ran
    assert_json report.json '.functions[0].named == false and any(.gaps[]; .id == "file-replaced")'
  done
}

test_program_built_while_perf_runs_keeps_its_names() {
  build_subject
  mv known-chain built
  HOME=$PWD perf record -q -F 999 -e cpu-clock -o profile -- \
    sh -c "cp built known-chain; $RUN_SUBJECT" 1 split
  HOME=$PWD read_profile
  assert_json report.json '.functions[0].name == "spin"'
}

test_layer_that_one_side_left_out_is_no_change() {
  local event
  for event in cpu-clock cpu-clock:u; do
    HOME=$PWD perf record -q -F 999 -e "$event" -o "$event" -- \
      sh -c 'ulimit -t 4; dd if=/dev/zero of=/dev/null bs=4k; true'
  done
  assert_json <(kvmprof report cpu-clock --format json) '.layers["host-kernel"] > .samples / 4'
  kvmprof diff cpu-clock cpu-clock:u --format json >diff.json
  assert_json diff.json '.after.losses == ["The kernel was not sampled"] and
    all(.functions[]; .name | endswith("_[k]") | not)'
}

test_source_that_has_changed_is_not_shown() {
  cp "$TOP/tests/vm/subjects/known-chain.c" .
  gcc -D_GNU_SOURCE -O2 -g "-fdebug-prefix-map=$PWD=." known-chain.c -o known-chain
  perf_record -e cpu-clock
  assert_contains "$(kvmprof annotate profile spin)" 'sink += i;'
  install -D known-chain.c "root/known-chain.c"
  sed -i 's/sink += i;/sink -= i;/' known-chain.c
  assert_status 0 kvmprof annotate profile spin
  assert_contains "$stdout" '(not shown)'
  assert_lacks "$stdout" 'sink -= i;'

  # A copy's date tells nothing, so there the compiler's columns decide.
  assert_contains "$(kvmprof annotate profile spin --symfs root)" 'sink += i;'
  sed -i '1a /* Three */\n/* more */\n/* lines. */' "root/known-chain.c"
  assert_contains "$(kvmprof annotate profile spin --symfs root)" '(not shown)'
}

test_list_of_a_sister_build_is_refused() {
  HOME=$PWD perf record -q -e cpu-clock -o profile -- dd if=/dev/zero of=/dev/null bs=1M count=4000
  cat /proc/kallsyms >own
  sed -E 's/0( [tT] [a-z])/8\1/' own >sister
  read_profile --kallsyms own
  assert_json report.json 'all(.gaps[]; .id | startswith("kernel-") | not)'
  read_profile --kallsyms sister
  assert_json report.json 'any(.gaps[]; .id == "kernel-mismatch") and .functions[0].named'
}

test_diff_and_annotate() {
  local mode
  build_subject
  for mode in split libraries; do
    HOME=$PWD perf record -q -F 999 -e cpu-clock -o "$mode" -- sh -c "$RUN_SUBJECT" 4 "$mode"
  done
  kvmprof diff split libraries --format json >diff.json
  assert_json diff.json 'any(.functions[]; .name == "spin" and .before > 0 and .after == 0)'
  assert_contains "$(kvmprof annotate split spin)" 'sink += i;'
}

test_wrong_files_are_named() {
  perf_record -e cpu-clock
  assert_status 1 kvmprof report known-chain
  assert_contains "$stderr" 'but a file of type application/x-'
  assert_status 1 kvmprof report profile --kallsyms profile
  assert_contains "$stderr" 'it is a file of type application/'
  head -c 1M "$(guest_kernel 6.1)/vmlinuz" >vmlinuz
  assert_status 1 kvmprof report profile -k vmlinuz
  assert_contains "$stderr" 'it is a vmlinuz that is cut short'
  assert_status 1 kvmprof report profile -k known-chain
  assert_contains "$stderr" 'not a kernel'
  assert_status 1 kvmprof report profile --symfs nowhere
  assert_contains "$stderr" 'not a folder'
}

# The lab's kernel is not this machine's, whether or not the recording has a build ID to say so.
test_another_kernels_vmlinuz_is_not_used() {
  local option
  for option in --no-buildid --no-buildid-cache; do
    HOME=$PWD perf record -q -e cpu-clock "$option" -o profile -- \
      dd if=/dev/zero of=/dev/null bs=1k count=100k status=none
    kvmprof report profile --format folded >expected
    assert_status 0 kvmprof report profile --format folded -k "$(guest_kernel 6.1)/vmlinuz"
    assert_contains "$stderr" "--vmlinux is not used: it is another kernel's"
    assert_equal "$stdout" "$(<expected)"
  done
}

# A report shows one event, and the error about an unknown one counts the samples of all.
count_all_events() {
  assert_status 1 kvmprof report "$1" --event ' '
  grep -oP '\(\K[0-9,]+(?=\))' <<<"$stderr" | tr -d , | jq -s add
}

test_corpus() {
  local corpus=${KVMPROF_CORPUS:-$TOP/../shared/corpus} file count n_files=0
  [[ -e $corpus/MANIFEST.tsv ]] || skip "needs a corpus in KVMPROF_CORPUS"
  while read -r file count; do
    kvmprof report "$corpus/$file" >report.txt
    kvmprof report "$corpus/$file" --format json >report.json
    if grep -q '"mixed-events"' report.json; then
      assert_equal "$(count_all_events "$corpus/$file")" "$count" "$file"
    else
      assert_equal "$(jq .samples report.json)" "$count" "$file"
    fi
    n_files=$((n_files + 1))
  done < <(awk -F '\t' '/^perf-data/ { print $1, $9 }' "$corpus/MANIFEST.tsv")
  assert_at_least "$n_files" 1
}
