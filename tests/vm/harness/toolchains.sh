# shellcheck shell=bash disable=SC2154
# Builds programs in many ways, and checks what is read from them. Each function takes the
# compiler's options, and uses ${compiler[@]} if that is set.

SOURCES=$TOP/tests/vm/subjects/toolchains

compile() {
  echo "${compiler[*]:-gcc} $*" | sed "s|[^ ]*${TOP}[^ ]*||g" >&2
  "${compiler[@]:-gcc}" -O2 -fomit-frame-pointer -fno-optimize-sibling-calls "$@"
}

build_stubs() {
  [[ -e libstubs.so ]] || gcc -O2 -shared -fPIC "$SOURCES/library.c" -o libstubs.so
  compile "$@" "$SOURCES/stubs.c" -L. -lstubs -Wl,-rpath,"$PWD" -o stubs
}

# Each instruction of each stub in ./stubs, and of binding it, has a whole stack.
assert_stubs_are_whole() {
  local mode caller name
  for mode in plain signal; do
    "$SUBJECTS/step-stacks" ./stubs "$mode" | sort -u >stacks
    [[ $mode == plain ]] && caller='main;call_stubs' || caller='main;[^?]*;call_stubs'
    assert_equal "$(grep -vE "^whole;_start;[^?]*;$caller(;|$)" stacks || true)" ''
    for name in "$@"; do
      assert_contains "$(<stacks)" ";call_stubs;$name@plt"
    done
  done
}

build_chain() {
  compile -g "$@" "$SOURCES/chain.c" -o chain
}

# record_chain PERF-OPTION...
record_chain() {
  HOME=$PWD perf record -q -e cpu-clock:u -F 999 --call-graph dwarf --buildid-all -o profile "$@" ./chain
}

# assert_hottest_stack REGEX REPORT-OPTION...
assert_hottest_stack() {
  kvmprof report profile --format folded "${@:2}" >cpu.folded 2>notes
  assert_matches "$(awk '{ print $NF, $0 }' cpu.folded | sort -n | tail -n 1 | cut -d' ' -f2-)" "$1 [0-9]+$"
}

# assert_chain_is_whole REPORT-OPTION...
assert_chain_is_whole() {
  assert_hottest_stack '^chain;_start;[^[]*;main;relay;grind;churn' "$@"
}

# build_library OPTION...: makes ./library.so of two of kvmprof's own files.
build_library() {
  local file objects=() includes
  read -ra includes < <(pkg-config --cflags glib-2.0)
  rm -f ./*.dwo ./*.dwp
  for file in src/symbols/elf-file.c src/unwind/frame-tables.c; do
    objects+=("$(basename "$file").o")
    compile -g -fPIC -D_GNU_SOURCE -I"$TOP" "${includes[@]}" -w "$@" -c "$TOP/$file" -o "${objects[-1]}" 2>/dev/null
  done
  compile -g -shared -Wl,--build-id "$@" "${objects[@]}" -o library.so
}

# Notes what llvm-addr2line says of random addresses in ./library.so.
ask_llvm() {
  # LLVM would take the markers that gcc's -flto leaves for functions.
  objcopy --wildcard --strip-symbol '*.c.????????' --decompress-debug-sections library.so for-llvm
  "$SUBJECTS/name-addresses" "$PWD/library.so" 1000 | awk -v RS= '{ print "0x" $1 }' |
    llvm-addr2line -afi -e for-llvm >llvm
  nm for-llvm >symbols
}

# Every function, inlined call and line of ./library.so is as ask_llvm noted it.
assert_llvm_agrees() {
  "$SUBJECTS/name-addresses" "$PWD/library.so" 1000 >ours
  awk -f "$TOP/tests/vm/harness/compare-names.awk" -v differing=/dev/stderr symbols llvm ours | tee llvm.json
  assert_json llvm.json '.addresses == 1000 and .differing == 0 and .named > 800 and .inlined > 100'
}

# assert_debug_gap CAUSE REMEDY: the report has those words on what is wrong with debug information.
assert_debug_gap() {
  kvmprof report profile --format json >report.json
  # shellcheck disable=SC2016
  assert_json report.json 'any(.gaps[]; .id == "debug-info" and (.summary | contains($cause)) and
    (.remedy | contains($remedy)))' --arg cause "$1" --arg remedy "$2"
}
