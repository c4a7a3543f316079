# shellcheck shell=bash disable=SC2154,SC2016
# Recordings that perf makes on emulated aarch64 and riscv64 machines, read on this one.

prepare() {
  install_packages foreign
  foreign_root aarch64
  foreign_root riscv64
}

time_limit=1200

readonly RECORDINGS='
record() {
  name=$1
  shift
  perf record -q -F 499 -e cpu-clock --call-graph dwarf -o "$name.data" -- timeout 3 "$@" ||
    test -s "$name.data"
}
modprobe brd rd_size=8192
cat /proc/kallsyms >kallsyms
for mode in split signal coroutine libraries; do record "$mode" ./known-chain "$mode"; done
perf record -q -F 499 -e cpu-clock -g -o chains.data -- timeout 3 ./known-chain-fp split || test -s chains.data
record disk sh -c "while :; do /usr/bin/dd if=/dev/zero of=/dev/ram0 bs=1M count=8 oflag=direct status=none; done"'

# report NAME OPTION...
report() {
  ln -sf "machine/$1.data" profile
  read_profile "${@:2}"
}

assert_user_stacks() {
  local chain='outer;inner;[a-z_]+;spin[; ]'
  report split --symfs "$root"
  assert_at_least "$(weight cpu.folded ';spin[; ]')" 100
  assert_at_least "$(percent cpu.folded "$TO_MAIN;$chain" ';spin[; ]')" 99
  assert_json report.json '(.functions[0] | .name == "spin" and (.line - $line | IN(-1, 0))) and
    any(.functions[]; .name == "__libc_start_main" and (.file | endswith("libc-start.c")))' \
    --argjson line "$(subject_line 'sink += i;')"
  assert_contains "$(kvmprof annotate profile spin --symfs "$root")" 'sink += i;'

  report signal --symfs "$root"
  assert_at_least "$(percent cpu.folded \
    "$TO_MAIN;run_in_handler;raise;.*rt_sigreturn;on_signal;$chain" ';spin[; ]')" 99
  report coroutine --symfs "$root"
  assert_at_least \
    "$(percent cpu.folded "^known-chain;(\[coroutine\]|__startcontext);$chain" ';spin[; ]')" 99
  report libraries --symfs "$root"
  assert_stack ';[a-z_]+@plt[; ]'
  assert_equal "$(weight cpu.folded 'stack cut.*;[a-z_]+@plt[; ]')" 0
}

# A leaf sets up no frame, so on aarch64 its caller is only in the link register. A chain may end
# early, but every frame in it is a true caller.
assert_frame_pointer_stacks() {
  report chains --symfs "$root"
  assert_at_least "$(weight cpu.folded ';spin[; ]')" 100
  assert_at_least "$(percent cpu.folded "$1;spin[; ]" ';spin[; ]')" 99
}

assert_kernel_stacks() {
  report disk --symfs "$root"
  assert_at_least "$(percent cpu.folded \
    '^dd;[^[][^;]*;__libc_start_main;.*;vfs_write_\[k\];.*;brd_submit_bio_\[k\]' \
    ';brd_submit_bio_')" 95
  assert_at_least "$(weight cpu.folded ';brd_submit_bio_')" 5
  # A module's stubs have no symbols.
  assert_json report.json '([.unnamed[] | select(.layer == "host-kernel").self] | add // 0) <= .samples / 50'
}

# The module's file must give the very names that the running kernel gave.
assert_modules_in_any_compression() {
  local module packer expected folder
  module=$(find "$root/lib/modules" -name 'brd.ko*')
  folder=modules/${module#"$root"/}
  folder=${folder%/*}
  in_module() { jq -c '[.functions[] | select(.module == "brd") | [.name, .total]]' report.json; }
  report disk --kallsyms machine/kallsyms --symfs "$root"
  expected=$(in_module)
  assert_contains "$expected" brd_submit_bio
  grep -vF '[' machine/kallsyms >System.map
  report disk --kallsyms System.map
  assert_lacks "$(in_module)" brd_submit_bio

  mkdir -p "$folder"
  for packer in cat gzip xz zstd; do
    xz -dc "$module" | "$packer" >"$folder/brd.ko.xz"
    report disk --kallsyms System.map --symfs modules
    assert_equal "$(in_module)" "$expected" "with $packer, the module's functions"
  done
}

assert_messy_lists_read_alike() {
  local list
  report disk --kallsyms machine/kallsyms
  mv cpu.folded expected
  { printf 'root@board:~# cat /proc/kallsyms\n\n' && sed 's/^[^ ]*/\U&/; 0~9G' machine/kallsyms; } |
    sed 's/$/\r/' >messy
  gzip -1 --keep messy
  xz -0 --keep messy
  zstd -q messy
  bzip2 -1 --keep messy
  { printf '\xff\xfe' && iconv -t UTF-16LE messy; } >messy.txt
  for list in messy*; do
    kvmprof report profile --kallsyms "$list" --format folded | cmp - expected
  done
}

# check_architecture NAME CALLERS-OF-A-LEAF
check_architecture() {
  root=$(foreign_root "$1")
  mkdir machine
  # shellcheck disable=SC2034
  compiler=(foreign_compile "$1")
  (cd machine && build_subject -fno-omit-frame-pointer && mv known-chain known-chain-fp && build_subject)
  foreign_run "$1" "$PWD/machine" "$RECORDINGS"

  # As after `perf archive`. The vDSO is nowhere else.
  HOME=$PWD/machine assert_user_stacks
  HOME=$PWD/machine assert_frame_pointer_stacks "$2"
  HOME=$PWD/machine assert_kernel_stacks
  assert_modules_in_any_compression
  assert_messy_lists_read_alike
}

test_aarch64() {
  check_architecture aarch64 ';main;outer;inner;(three_parts|one_part)'
  cp machine/kallsyms .
  assert_vmlinuz_names_agree "$root"/boot/vmlinuz-*
}

test_riscv64() {
  check_architecture riscv64 '(;inner;(three_parts|one_part)|stack cut: [a-z-]+\])'
}
