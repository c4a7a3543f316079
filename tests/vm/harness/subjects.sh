# shellcheck shell=bash
# Programs to profile on this machine. They end with the test.

SUBJECTS=$BUILD_DIR/tests/vm/subjects
TO_MAIN='^known-chain;_start;__libc_start_main;[^;]+;main'

# What the names of this test's QEMUs begin with. Its length is fixed, since top fits its columns to the names.
printf -v TAG 't%07d-' $$

# build_subject COMPILER-OPTION...: compiles ./known-chain, with ${compiler[@]} if that is set.
build_subject() {
  "${compiler[@]:-gcc}" -D_GNU_SOURCE -O2 -g -fomit-frame-pointer -fno-optimize-sibling-calls \
    -fno-builtin "$@" "$TOP/tests/vm/subjects/known-chain.c" -o known-chain
}

# subject_line TEXT: prints the number of the line of known-chain.c that has it.
subject_line() {
  grep -nF -m1 -- "$1" "$TOP/tests/vm/subjects/known-chain.c" | cut -d: -f1
}

build_id_of() {
  eu-readelf --notes "$1" | sed -n 's/.*Build ID: //p'
}

# install_by_id ROOT FILE [BUILD-ID]
install_by_id() {
  local id=${3:-$(build_id_of "$2")}
  install -D "$2" "$1/usr/lib/debug/.build-id/${id:0:2}/${id:2}.debug"
}

# start_subject MODE [PROGRAM]: sets $subject.
start_subject() {
  "${2:-$SUBJECTS/known-chain}" "$1" &
  subject=$!
  # Its loader has long finished by then.
  assert_eventually has_run_until "$subject" 2
}

# Records a stripped ./known-chain, and leaves its debug file in ./debug.
record_stripped() {
  objcopy --only-keep-debug known-chain debug
  strip known-chain
  "${@:-true}"
  start_subject split ./known-chain
  record_until '.samples >= 100' kvmprof record --pid "$subject" -F 999
  kill "$subject"
}

cpu_ticks() {
  awk '{ print $14 + $15 }' "/proc/$1/stat"
}

# has_run_until PID TICKS: there are 100 to a second of CPU time.
has_run_until() {
  (($(cpu_ticks "$1") >= $2))
}

# start_qemu NAME [OPTION...]: one with no guest. Sets $qemu, and returns once its main loop runs.
start_qemu() {
  local answer
  answer=$(mktemp monitor.XXXXXX)
  qemu-system-x86_64 -nodefaults -display none -m 16 -name "$TAG$1,debug-threads=on" \
    -monitor stdio "${@:2}" <<<'info status' >"$answer" &
  qemu=$!
  assert_eventually grep -q 'VM status' "$answer"
}

write_spinning_rom() {
  # shellcheck disable=SC2046
  printf '\xeb\xfe%.0s' $(seq 32768) >spin.rom
}

start_spinning_qemu() {
  write_spinning_rom
  start_qemu "$1" -bios spin.rom
}

# assert_names_agree FILE FILE-WITH-SYMBOLS LEAST-NAMED. Where a function is inlined twice, eu-addr2line
# may mix up the two calls; LLVM's then decides.
assert_names_agree() {
  local compare=(awk -f "$TOP/tests/vm/harness/compare-names.awk")
  nm "$2" >symbols
  "$SUBJECTS/name-addresses" "$1" 10000 >ours
  awk -v RS= '{ print "0x" $1 }' ours | eu-addr2line -afi -e "$1" >elfutils
  touch disputed
  "${compare[@]}" -v differing=disputed symbols elfutils ours | tee elfutils.json
  assert_json elfutils.json '.addresses == 10000 and .named >= $least and .inlined > 1000 and
    .missing <= 10 and .differing <= 50' --argjson least "$3"

  llvm-addr2line -afi -e "$2" <disputed >llvm
  awk 'FILENAME == "disputed" { wanted[$1]; next }
    { address = $1; sub(/^0*/, "0x", address) } address in wanted { print $0 "\n" }' \
    disputed RS= ours >ours.disputed
  "${compare[@]}" -v differing=/dev/stderr symbols llvm ours.disputed | tee llvm.json
  assert_json llvm.json '.differing == 0 and .addresses == $n' --argjson n "$(wc -l <disputed)"
}

# assert_vmlinuz_names_agree VMLINUZ: names 10,000 addresses from a kernel's file. ./kallsyms has what
# that kernel listed when it ran. Only what follows one of the linker's marks may be nameless.
assert_vmlinuz_names_agree() {
  "$SUBJECTS/name-addresses" "$1" 10000 >ours
  perl -e 'no warnings;
    my @listed = map { [split] } grep { /^ffff/ && !/\[/ } `cat kallsyms`;
    my $text = hex((grep { $_->[2] eq "_text" } @listed)[0][0]);
    my $slide = $text - ($text >= 0xffffffff80000000 ? 0xffffffff81000000 : 0xffff800080000000);
    my (%names, $named, $wrong, $missing);
    $names{hex($_->[0]) - $slide}{$_->[2]} = 1 for @listed;
    my @starts = sort { $a <=> $b } keys %names;
    for (sort grep { /\S/ } `cat ours`) {
      my ($address, $name) = split;
      shift @starts while $starts[1] <= hex $address;
      my $true = $names{$starts[0]};
      if ($name ne "??") { $true->{$name} ? $named++ : $wrong++ }
      else { $missing++ if grep { !/(_text_start|_text_end|^(__pi_)?_[se]?text)$/ } keys %$true }
    }
    printf qq({"named": %d, "wrong": %d, "missing": %d}\n), $named, $wrong, $missing' | tee names.json
  assert_json names.json '.named > 4000 and .wrong == 0 and .missing == 0'
}
