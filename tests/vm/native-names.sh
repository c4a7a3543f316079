# shellcheck shell=bash disable=SC2154,SC2016
# Debug files of every kind, source lines, and what is said of code that stays nameless.

prepare() {
  guest_kernel 6.1
}

assert_nameless() {
  read_profile "$@"
  assert_json report.json '.functions[0] | .named == false and .file == null'
}

assert_named_with_line() {
  read_profile "$@"
  assert_json report.json '.functions[0] | .name == "spin" and (.line - $line | IN(-1, 0)) and
    (.file | endswith("/known-chain.c"))' --argjson line "$(subject_line 'sink += i;')"
  assert_json report.json 'all(.unnamed[]; .path // "" | endswith("known-chain") | not)'
}

test_old_profile_gains_names_by_build_id() {
  build_subject
  record_stripped
  assert_nameless
  assert_json report.json '.samples as $all | .unnamed[0] | .path == $path and .build_id == $id and
    .self > 0.9 * $all' --arg path "$PWD/known-chain" --arg id "$(build_id_of debug)"
  assert_contains "$(kvmprof report profile)" "Build ID: $(build_id_of debug)"

  build_subject -O1
  install_by_id root known-chain "$(build_id_of debug)"
  assert_nameless --symfs root
  install_by_id root debug
  assert_named_with_line --symfs root
}

test_debuglink_with_and_without_a_build_id() {
  local style
  for style in sha1 none; do
    rm -rf .debug
    build_subject "-Wl,--build-id=$style"
    record_stripped objcopy --add-gnu-debuglink=debug known-chain
    mkdir .debug
    mv debug .debug
    if [[ $style == sha1 ]]; then
      assert_named_with_line
    else
      # Nothing proves that the file at the path is the one that ran.
      assert_nameless
    fi
  done

  # With its symbols left in, there is proof, and the debuglink's checksum decides.
  strip --strip-debug --output-file=known-chain.new "$SUBJECTS/known-chain"
  objcopy --only-keep-debug "$SUBJECTS/known-chain" .debug/debug
  objcopy --remove-section=.note.gnu.build-id --add-gnu-debuglink=.debug/debug known-chain.new known-chain
  start_subject split ./known-chain
  record_until '.samples >= 100' kvmprof record --pid "$subject" -F 999
  kill "$subject"
  assert_named_with_line
  echo >>.debug/debug
  read_profile
  assert_json report.json '.functions[0] | .name == "spin" and .line == null'
}

add_mini_debug_info() {
  objcopy --strip-debug debug mini
  xz mini
  objcopy --add-section .gnu_debugdata=mini.xz known-chain
  rm debug
}

test_mini_debug_info() {
  build_subject
  record_stripped add_mini_debug_info
  assert_at_least "$(percent cpu.folded "$TO_MAIN;outer;inner;[a-z_]+;spin[; ]" .)" 98
}

# Functions that dwz finds in both files lose their names to the shared one.
test_inlined_calls_through_dwz() {
  local shared=/usr/lib/debug/.dwz/shared.debug
  build_subject -Dnoinline=flatten
  cp known-chain twin
  mkdir -p "root${shared%/*}"
  dwz --multifile "root$shared" --multifile-name "$shared" known-chain twin
  record_stripped
  install_by_id root debug

  read_profile --symfs root
  assert_at_least "$(percent cpu.folded ';outer;inner;three_parts;spin[; ]' .)" 65
  assert_json report.json '.functions[0] | .name == "spin" and .inlined'
  read_profile --symfs root --no-inline
  assert_json report.json '.functions[0] | .name == "outer" and .inlined == false'
  kvmprof annotate profile outer --symfs root --format json >outer.json
  assert_json outer.json '.functions[0] | (.lines | max_by(.self).line == $line) and
    (.instructions | max_by(.self).inlined == "spin")' --argjson line "$(subject_line '    inner ();')"

  cp twin "root$shared"
  read_profile --symfs root
  assert_json report.json '.functions[0] | .name == "outer" and .line == null'
}

# Prints the user of each process that opens known-chain, as far as it changed that.
list_parsers() {
  strace -f -qq -e trace=openat,setresuid -o calls "$@" >/dev/null
  awk '/setresuid/ { user[$1] = $3 + 0 } /known-chain"/ { print user[$1] + 0 }' calls | sort -u
}

test_root_parses_no_program_and_still_reads_its_own() {
  ((EUID == 0)) || skip 'needs root'
  build_subject
  record_stripped
  mkdir -m 700 root
  install_by_id root debug
  assert_named_with_line --symfs root
  assert_named_with_line --symfs "/proc/$$/root$PWD/root"
  # Under sudo the profile is the caller's, and so closed to a root without capabilities.
  chown root profile
  assert_contains "$(setpriv --bounding-set -all kvmprof report profile --symfs root)" known-chain.c
  assert_equal "$(list_parsers kvmprof report profile --symfs root)" 65534
  assert_equal "$(list_parsers kvmprof annotate profile spin --symfs root)" 65534
  assert_equal "$(list_parsers kvmprof diff profile profile --symfs root)" 65534
}

# Records a stripped program, and serves it and its debug file at DEBUGINFOD_URLS. Sets $server.
serve_stripped() {
  local port=$((20000 + BASHPID % 10000))
  build_subject
  record_stripped
  mkdir served
  mv debug known-chain served
  debuginfod --port "$port" --database :memory: --scan-file-dir served 2>server.log &
  server=$!
  export DEBUGINFOD_URLS=http://127.0.0.1:$port DEBUGINFOD_CACHE_PATH=$PWD/probe no_proxy=127.0.0.1
  # shellcheck disable=SC2317 # The harness calls it.
  has_debug_file() { rm -rf probe && debuginfod-find debuginfo "$(build_id_of served/debug)"; }
  assert_eventually has_debug_file
  export DEBUGINFOD_CACHE_PATH=$PWD/cache
}

test_debuginfod() {
  serve_stripped
  assert_contains "$(script -qec 'kvmprof annotate profile spin' /dev/null)" 'Downloading for known-chain'
  assert_named_with_line
  kvmprof annotate profile spin --format json >spin.json
  assert_json spin.json '.functions[0] | .note == null and any(.instructions[]; .text == "retq")'

  kill -STOP "$server"
  assert_named_with_line
  export DEBUGINFOD_CACHE_PATH=$PWD/empty DEBUGINFOD_TIMEOUT=1
  assert_nameless
  assert_json report.json 'any(.gaps[]; .id == "debuginfod" and (.summary | contains("timed out")))'
  kill -KILL "$server"
}

# configured COMMAND...: runs it as sudo would, with ./servers in place of /etc/debuginfod.
configured() {
  env -u DEBUGINFOD_URLS unshare --mount sh -ec 'mount --bind servers /etc/debuginfod; exec "$@"' - "$@"
}

# Prints the first command of the advice in a text.
find_fetch_command() {
  sed -n 's/^ *\(sudo \)\?\(kvmprof .*--debuginfod\)$/\2/p' | sed -n 1p
}

test_advice_works_as_pasted() {
  ((EUID == 0)) || skip 'needs root'
  serve_stripped
  mv profile "it's slow"
  mkdir servers
  echo "# $DEBUGINFOD_URLS" >servers/removed.urls
  assert_status 1 configured kvmprof report "it's slow" --debuginfod
  assert_contains "$stderr" 'No debuginfod server is configured'
  assert_contains "$(configured kvmprof report "it's slow")" 'DEBUGINFOD_URLS=https://debuginfod.debian.net'

  echo "$DEBUGINFOD_URLS" >servers/own.urls
  configured kvmprof report "it's slow" >before
  assert_lacks_name "$(<before)" spin
  assert_status 1 test -e cache
  configured sh -c "$(find_fetch_command <before)" >after
  assert_contains "$(<after)" ' spin'
  assert_equal "$(find_fetch_command <after)" ''

  # Doctor examines only programs that are named like QEMU.
  cp served/known-chain qemu-system-x86_64
  start_subject split ./qemu-system-x86_64
  rm -r cache
  configured kvmprof doctor --pid "$subject" >checks
  assert_contains "$(configured sh -c "$(find_fetch_command <checks) --duration 0.5 -F 999")" ' spin'
  kill "$server"
}

# Starts a server that has no files, and logs what it is asked for in ./asked.
start_nosy_server() {
  node -e 'const server = require("http").createServer((request, reply) => {
      console.log(request.url);
      reply.writeHead(404).end();
    }).listen(0, "127.0.0.1", () => console.error(server.address().port))' >asked 2>port &
  assert_eventually test -s port
  DEBUGINFOD_URLS=http://127.0.0.1:$(<port)
  export DEBUGINFOD_URLS DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1
}

test_debuginfod_hears_of_a_guest_only_on_request() {
  start_nosy_server
  "$SUBJECTS/make-profile" builds >profile
  kvmprof report profile >/dev/null
  kvmprof diff profile profile >/dev/null
  assert_equal "$(cut -d/ -f3 asked | sort -u | xargs)" '3333333333333333 4444444444444444'
  kvmprof report profile --guest-debuginfod >/dev/null
  assert_equal "$(cut -d/ -f3 asked | cut -c1 | sort -u | xargs)" '1 2 3 4'
}

# place_in SYMBOL [NAME]: prints a place in that function of ./debug, as make-profile takes it.
# Without a name, the function's start is one that a reader has guessed wrongly.
place_in() {
  local start
  start=0x$(nm debug | awk -v symbol="$1" '$3 == symbol { print $1 }')
  if (($# > 1)); then echo "$((start + 4)),$((start)),$2"; else echo "$((start + 4)),1,"; fi
}

# assert_guest_function NAME [REPORT-OPTION...]
assert_guest_function() {
  read_profile "${@:2}"
  assert_json report.json 'any(.functions[]; .name == $name and .layer == "guest-user")' --arg name "$1"
}

test_guest_program_is_found_by_path_and_build_id() {
  local name='app::Job<int>::spin'
  build_subject
  objcopy --redefine-sym spin=_ZN3app3JobIiE4spinEm known-chain debug
  "$SUBJECTS/make-profile" program /opt/app "$(build_id_of debug)" \
    "$(place_in _ZN3app3JobIiE4spinEm)" >profile
  assert_guest_function app+0x1
  assert_json report.json '.unnamed[0].remedy | contains("--symfs")'

  build_subject -O1
  install -D known-chain root/opt/app
  assert_guest_function app+0x1 --symfs root
  install -D debug root/opt/app
  assert_guest_function "$name" --symfs root
  assert_json report.json '.functions[0].file | endswith("/known-chain.c")'
  kvmprof annotate profile "$name" --symfs root --format json >annotated.json
  assert_json annotated.json '.functions[0] | .note == null and any(.instructions[]; .text == "retq")
    and any(.lines[]; .text // "" | contains("sink += i;"))'

  install_by_id other-root debug
  assert_guest_function "$name" --symfs other-root
}

test_guest_program_without_a_build_id_needs_proof() {
  build_subject -Wl,--build-id=none
  cp known-chain debug
  install -D known-chain "root$PWD/known-chain"
  make_profile() { "$SUBJECTS/make-profile" program "$PWD/known-chain" '' "$(place_in spin)" "$@" >profile; }

  make_profile "$(place_in main main)" "$(place_in inner inner)"
  assert_guest_function spin --symfs root
  # This machine has that very file at that very path, but nothing says that it is the guest's.
  assert_guest_function known-chain+0x1
  make_profile "$(place_in main main)"
  assert_guest_function known-chain+0x1 --symfs root
  make_profile "$(place_in main main)" "$(place_in inner inner)" "$(place_in three_parts other)"
  assert_guest_function known-chain+0x1 --symfs root
}

test_recording_makes_no_connection() {
  start_nosy_server
  build_subject
  strip known-chain
  start_subject split ./known-chain
  assert_status 0 kvmprof --pid "$subject" --duration 1 -F 999 -o profile
  assert_equal "$(<asked)" ''
  kvmprof report profile >/dev/null
  assert_contains "$(<asked)" "$(build_id_of known-chain)"
}

test_host_list_of_another_boot_misnames_nothing() {
  ((EUID == 0)) || skip 'needs root'
  shift_kernel_list </proc/kallsyms >stale
  dd if=/dev/zero of=/dev/null bs=4k &
  record_until '.samples >= 200' kvmprof record --pid $! -F 999 --kallsyms stale
  assert_kernel_names_are_right
}

test_install_command_fits_the_distribution() {
  local id
  use_native_guest
  write_to_disk
  id=$(build_id_of /usr/bin/qemu-system-x86_64)
  record_until "any(.unnamed[]; .build_id == \"$id\")" kvmprof record --pid "$QEMU_PID" -F 999
  command_for_qemu() {
    kvmprof report profile --format json "$@" | jq -r ".unnamed[] | select(.build_id == \"$id\").command"
  }
  assert_equal "$(command_for_qemu)" 'sudo apt install qemu-system-x86-dbgsym'
  mkdir -p rocky/etc leap/etc
  printf 'ID="rocky"\nID_LIKE="rhel centos fedora"\n' >rocky/etc/os-release
  printf 'ID="opensuse-leap"\nID_LIKE="suse opensuse"\n' >leap/etc/os-release
  assert_matches "$(command_for_qemu --symfs rocky)" "^sudo dnf .* = $id'$"
  assert_matches "$(command_for_qemu --symfs leap)" "^sudo zypper .*=$id'$"
}

test_annotate() {
  start_subject split
  record_until '.samples >= 1000' kvmprof record --pid "$subject" -F 1999
  kill "$subject"
  kvmprof annotate profile inner --format json >inner.json
  assert_json inner.json '.functions[0] | .total as $all |
    (.lines[] | select(.text == "  three_parts ();") | .total / $all | . > 0.68 and . < 0.82) and
    ([.instructions[] | select(.total > 0.2 * $all) | .text[0:4]] == ["call", "call"]) and
    ([.instructions[].total] | add) == $all'
  assert_equal "$(jq -r '.functions[0].instructions[].address' inner.json)" \
    "$(objdump --disassemble=inner --no-show-raw-insn "$SUBJECTS/known-chain" |
      sed -n 's/^ *\([0-9a-f]*\):\t.*/0x\1/p')"
  assert_matches "$(kvmprof annotate profile spin)" "% +$(subject_line 'sink += i;') +sink \+= i;"
  assert_status 1 kvmprof annotate profile three
  assert_contains "$stderr" 'Similar names: three_parts'
  assert_status 2 kvmprof annotate profile
}

test_cpp_names() {
  build_subject
  objcopy --redefine-sym spin=_ZN6librbd5ImageIiE4spinEm known-chain
  start_subject split ./known-chain
  record_until '.samples >= 100' kvmprof record --pid "$subject" -F 999
  kill "$subject"
  assert_contains "$stdout" 'librbd::Image<int>::spin'
  assert_contains "$(kvmprof annotate profile 'librbd::Image<int>::spin')" 'sink += i;'
}

test_libc_agrees_with_addr2line() {
  local libc=/usr/lib/x86_64-linux-gnu/libc.so.6 id
  id=$(build_id_of "$libc")
  assert_names_agree "$libc" "/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug" 9500
}
