# shellcheck shell=bash disable=SC2154,SC2016
# Host stacks of a program whose answers are known, and of Debian's own QEMU.

prepare() {
  guest_kernel 6.1
}

readonly HAS_EVERY_ROLE='["main", "vcpu", "iothread", "worker"] - [.threads[].role] == []'

# profile_subject MODE EXPRESSION [PROGRAM]: records until that is true.
profile_subject() {
  start_subject "$1" "${3:-}"
  record_until "$2" kvmprof record --pid "$subject" -F 1999
  "$SUBJECTS/unwind-oracle" "$subject" 500 >oracle.json
  kill "$subject"
  assert_json oracle.json '.differing == 0 and .whole >= 0.98 * .samples'
  assert_json report.json '.stacks.complete >= 0.99 * .samples'
}

test_known_chain_and_split() {
  profile_subject split '.samples >= 2000'
  assert_at_least "$(percent cpu.folded "$TO_MAIN;outer;inner;(three_parts|one_part);spin[; ]" .)" 99
  assert_at_least "$(percent cpu.folded ';three_parts;' ';(three_parts|one_part);')" 71
  assert_at_most "$(percent cpu.folded ';three_parts;' ';(three_parts|one_part);')" 79
}

test_signal_frame() {
  profile_subject signal '.samples >= 300'
  assert_at_least \
    "$(percent cpu.folded "$TO_MAIN;run_in_handler;raise;[^;]+;__restore_rt;on_signal;outer" .)" 99
}

test_coroutine() {
  profile_subject coroutine '.samples >= 300'
  assert_at_least "$(percent cpu.folded '^known-chain;\[coroutine\];outer' .)" 99
}

test_plt_and_vdso() {
  profile_subject libraries '.samples >= 2000 and any(.functions[]; .name == "abs@plt") and
    any(.functions[]; .module == "vdso" and .total > 0)'
  assert_stack "$TO_MAIN;call_libraries;abs@plt[; ]"
  assert_at_least "$(percent cpu.folded "$TO_MAIN;call_libraries" .)" 99
}

test_threads_that_come_and_go() {
  profile_subject threads '.samples >= 2000'
  assert_json report.json '[.threads[] | select(.role == "worker" and .samples > 0)] | length >= 5'
  assert_at_least "$(percent cpu.folded '^worker;_*clone3;start_thread;work_briefly' .)" 95
}

test_stripped_code_borrows_no_name() {
  local start
  strip -o known-chain "$SUBJECTS/known-chain"
  profile_subject split '.samples >= 300' ./known-chain
  start=$(nm "$SUBJECTS/known-chain" | sed -n 's/^0*\([0-9a-f]*\) t spin$/\1/p')
  assert_json report.json '.functions[0] | .name == $name and .named == false' \
    --arg name "known-chain+0x$start"
  assert_at_least "$(percent cpu.folded '^known-chain;_start;' .)" 99
}

test_deleted_program_keeps_its_names() {
  cp "$SUBJECTS/known-chain" .
  start_subject split ./known-chain
  rm known-chain
  cp /bin/true known-chain
  record_until '.samples >= 100' kvmprof record --pid "$subject" -F 999
  kill "$subject"
  assert_json report.json '.functions[0] | .name == "spin" and .module == "known-chain"'
}

# The library is in the chain's middle, and what it calls next has never been looked up.
test_library_that_is_cut_short_ends_nothing() {
  echo 'void one (void (*f) (void)) { f (); } void two (void (*f) (void)) { f (); }' |
    gcc -O0 -shared -fPIC -xc - -o libplugin.so
  gcc -O0 -xc - -L. -lplugin "-Wl,-z,now,-rpath,$PWD" -o program <<<'#include <unistd.h>
    void one (void (*) (void)), two (void (*) (void));
    void before (void) { while (access ("go", F_OK) != 0); }
    void after (void) { truncate ("libplugin.so", 0); for (;;); }
    int main (void) { one (before); two (after); }'
  start_subject '' ./program
  launch_recorder kvmprof record --pid "$subject" -o profile
  await_recording has_stack ';main;one;before'
  touch go
  await_recording has_stack ';main;two;after'
  finish_recording
  assert_status 1 test -s libplugin.so
}

# A profiler that arms each thread anew never sees one that lives for less than a period.
test_threads_briefer_than_a_period() {
  ((EUID == 0)) || skip 'needs root'
  start_subject brief "$SUBJECTS/elusive-load"
  record_until '.samples >= 200' kvmprof record --pid "$subject"
  assert_at_least "$(percent cpu.folded ';start_thread;work_briefly;large_part' ';(small|large)_part')" 50
}

test_every_linker_and_layout() {
  local linker layout
  for linker in bfd gold lld mold; do
    for layout in -pie -no-pie; do
      echo "$linker $layout"
      build_subject "-fuse-ld=$linker" "$layout"
      profile_subject split '.samples >= 300' ./known-chain
      assert_at_least "$(percent cpu.folded "$TO_MAIN;outer;inner;[a-z_]+;spin[; ]" .)" 98
    done
  done
}

test_program_in_another_mount_namespace() {
  mkdir view
  cp /bin/true view/known-chain
  unshare --mount true || skip "needs a mount namespace"
  unshare --mount sh -c 'mount -t tmpfs none view && cp "$0" view && exec view/known-chain split' \
    "$SUBJECTS/known-chain" &
  subject=$!
  assert_eventually grep -q view/known-chain "/proc/$subject/maps"
  record_until '.samples >= 100' kvmprof record --pid "$subject" -F 999
  kill "$subject"
  assert_json report.json '.functions[0] | .name == "spin" and .module == "known-chain"'
}

list_knows_every_role() {
  kvmprof list --format json >list.json
  jq -e --argjson pid "$QEMU_PID" ".vms[] | select(.pid == \$pid) | $HAS_EVERY_ROLE" list.json
}

test_vmlinuz_agrees_with_the_running_kernel() {
  use_native_guest
  guest_kallsyms >kallsyms
  assert_vmlinuz_names_agree "$(guest_kernel 6.1)/vmlinuz"
}

test_stripped_qemu_with_unnamed_threads() {
  use_native_guest
  write_to_disk
  launch_recorder kvmprof record --pid "$QEMU_PID" -F 1999 -o profile
  await_recording profile_has ".samples >= 2000 and $HAS_EVERY_ROLE"
  await_recording profile_has '.samples >= 200' --role iothread,worker
  await_recording has_stack '^[^;]+;_*clone3;.*;pwritev?;.*;vfs_writev?_\[k\]' --role worker
  await_recording has_stack ';\[coroutine\];.*;bdrv_co_pwritev_part'
  finish_recording
  assert_json report.json '[.gaps[].id | select(startswith("guest"))] == ["guest-tcg"] and
    .exits == null'
  assert_lacks "$(<cpu.folded)" unknown
  kvmprof report profile --format json --role iothread,worker >io.json
  assert_json io.json '.stacks.complete >= 0.99 * .samples'

  "$SUBJECTS/unwind-oracle" "$QEMU_PID" 500 >oracle.json
  assert_json oracle.json '.differing == 0'

  assert_eventually list_knows_every_role
  assert_json list.json '.vms[] | select(.pid == $pid) | .kvm == false' --argjson pid "$QEMU_PID"
}
