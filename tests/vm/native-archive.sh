# shellcheck shell=bash disable=SC2154,SC2016
# Archives of real recordings, read where the programs and the debug files are gone.

# elsewhere ARGUMENT...: runs kvmprof in ./elsewhere, with no debug file, source file or home.
elsewhere() {
  unshare --mount sh -ec 'for folder in /usr/lib/debug "$0/tests/vm/subjects"; do
      mount -t tmpfs none "$folder"
    done
    cd elsewhere
    HOME=/nonexistent exec kvmprof "$@"' "$TOP" "$@"
}

# assert_travels COMMAND-LINE...: each gives the same bytes for ./profile as for its archive, which
# has the same name in another folder. Then the program and its debug file are removed.
assert_travels() {
  local i lines=("$@")
  ((EUID == 0)) || skip 'needs root'
  # shellcheck disable=SC2086
  for i in "${!lines[@]}"; do kvmprof ${lines[i]} >"expected-$i"; done
  rm -r known-chain .debug
  for i in "${!lines[@]}"; do
    # shellcheck disable=SC2086
    elsewhere ${lines[i]} | cmp - "expected-$i" || fail "'${lines[i]}' differs"
  done
}

link_debug_file() {
  objcopy --add-gnu-debuglink=debug known-chain
  mkdir -p .debug elsewhere
  mv debug .debug
}

test_profile_travels() {
  local formats
  build_subject -Dnoinline=flatten
  record_stripped link_debug_file
  kvmprof archive profile -o first --source
  kvmprof archive first -o elsewhere/profile --source
  cmp first elsewhere/profile

  formats=$(kvmprof report --help | sed -n 's/^ *--format=FORMAT *//p' | sed 's/,\| or//g')
  readarray -t formats < <(xargs -n1 echo report profile --format <<<"$formats")
  assert_travels "${formats[@]}" 'report profile --no-inline --time 0,0.05' \
    'diff profile profile --format json' 'annotate profile outer --format json'
  assert_contains "$(elsewhere report profile --format folded)" ';outer;inner;three_parts;spin'
  assert_contains "$(elsewhere annotate profile outer)" 'inner ();'
  assert_lacks_name "$(elsewhere report ../profile --format folded)" spin
}

test_perf_data_travels_with_its_events_and_without_its_stacks() {
  build_subject -Dnoinline=flatten
  objcopy --only-keep-debug known-chain debug
  strip known-chain
  link_debug_file
  start_subject split ./known-chain
  perf record -q --no-buildid-cache -e cpu-clock:u,task-clock:u -F 999 --call-graph dwarf \
    -o profile -p "$subject" -- bash -c "$(declare -f cpu_ticks)
      until ((\$(cpu_ticks $subject) >= $(cpu_ticks "$subject") + 10)); do sleep 0.02; done"
  kill "$subject"
  kvmprof archive profile -o elsewhere/profile --source
  assert_travels 'report profile'{,' --format '{json,html,firefox}} \
    'report profile --format json --event '{cpu-clock,cpu-clock:u,task-clock:u} 'annotate profile outer'
  assert_contains "$(elsewhere report profile --format folded)" ';main;outer;inner;three_parts;spin'
  assert_lacks "$(elsewhere report ../profile --format folded)" main
  assert_contains "$(kvmprof archive --list elsewhere/profile)" 'With --event task-clock:u:'
  assert_error 1 'one of: cpu-clock:u, task-clock:u' report elsewhere/profile --event cycles
}

test_reading_machine_adds_names_only_on_request() {
  build_subject
  record_stripped
  kvmprof archive profile -o archive
  kvmprof report archive --format folded >nameless
  cp debug known-chain.debug
  assert_contains "$(kvmprof report profile --format folded)" ';spin'
  kvmprof report archive --format folded | cmp - nameless
  assert_status 0 kvmprof report archive
  assert_contains "$stderr" 'used only with --symfs /'
  assert_contains "$(kvmprof report archive --format folded --symfs /)" ';spin'
  assert_contains "$(kvmprof annotate archive spin --symfs /)" 'sink += i;'
}

test_guest_code_and_source_are_held_only_on_request() {
  local start
  build_subject
  install -D known-chain root/opt/app
  start=0x$(nm known-chain | awk '$3 == "spin" { print $1 }')
  "$SUBJECTS/make-profile" program /opt/app "$(build_id_of known-chain)" "$((start + 4)),1," >profile
  annotate() { kvmprof annotate "$1" spin --format json | jq '.functions[0]' >spin.json; }

  assert_status 0 kvmprof archive profile -o all --symfs root --guest-code --source
  assert_contains "$stdout" "1 of the guest's"
  annotate all
  assert_json spin.json '.note == null and any(.lines[]; .text // "" | contains("sink += i;"))'

  assert_status 0 kvmprof archive all -o code --guest-code
  assert_contains "$stdout" 'Source text: none'
  annotate code
  assert_json spin.json '(.note | contains("--source")) and all(.lines[]; .text == null) and
    any(.instructions[]; .text == "retq")'

  assert_status 0 kvmprof archive profile -o plain --symfs root --source
  assert_contains "$stdout" "none of the guest's"
  assert_contains "$stdout" 'Source text: none'
  annotate plain
  assert_json spin.json '(.note | contains("--guest-code")) and all(.instructions[]; .text == null)'
  kvmprof report plain --format json | cmp - <(kvmprof report profile --symfs root --format json)
}

test_archive_replaces_nothing_of_the_users() {
  "$SUBJECTS/make-profile" builds >profile
  cp profile other
  ln -s target link
  assert_error 2 'would overwrite the profile' archive profile -o profile
  assert_error 1 'is not a kvmprof archive' archive profile -o other
  assert_error 1 'symbolic link' archive profile -o link
  assert_error 2 'Give either -o' archive profile
  assert_error 1 'not a kvmprof archive' archive --list profile
  cmp profile other

  kvmprof archive profile -o archive
  kvmprof archive profile -o archive
  cmp archive archive.old
  assert_equal "$(stat -c %a archive)" 600
  assert_error 1 'is not a text file' report profile -o archive
  kvmprof archive profile -o - | gzip | kvmprof report - --format json | cmp - <(kvmprof report profile --format json)
  truncate -s -1 archive
  assert_error 1 'cut short or damaged' report archive
}
