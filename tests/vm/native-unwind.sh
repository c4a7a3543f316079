# shellcheck shell=bash disable=SC2154,SC2016
# Host stacks of a program whose answers are known, and of Debian's own QEMU.

# profile_subject MODE N-SAMPLES [PROGRAM]
profile_subject() {
  start_subject "$1" "${3:-}"
  record_at_least "$2" 2 kvmprof record --pid "$subject" -F 1999
  "$SUBJECTS/unwind-oracle" "$subject" 500 >oracle.json
  kill "$subject"
  assert_json oracle.json '.differing == 0 and .whole >= 0.98 * .samples'
  assert_json report.json '.stacks.complete >= 0.99 * .samples'
}

test_known_chain_and_split() {
  profile_subject split 2000
  assert_at_least "$(percent cpu.folded "$TO_MAIN;outer;inner;(three_parts|one_part);spin[; ]" .)" 99
  assert_at_least "$(percent cpu.folded ';three_parts;' ';(three_parts|one_part);')" 71
  assert_at_most "$(percent cpu.folded ';three_parts;' ';(three_parts|one_part);')" 79
}

test_signal_frame() {
  profile_subject signal 300
  assert_at_least \
    "$(percent cpu.folded "$TO_MAIN;run_in_handler;raise;[^;]+;__restore_rt;on_signal;outer" .)" 99
}

test_coroutine() {
  profile_subject coroutine 300
  assert_at_least "$(percent cpu.folded '^known-chain;\[coroutine\];outer' .)" 99
}

test_plt_and_vdso() {
  profile_subject libraries 2000
  assert_at_least "$(weight cpu.folded "$TO_MAIN;call_libraries;abs@plt ")" 1
  assert_json report.json 'any(.functions[]; .module == "vdso" and .total > 0)'
  assert_at_least "$(percent cpu.folded "$TO_MAIN;call_libraries" .)" 99
}

test_threads_that_come_and_go() {
  profile_subject threads 2000
  assert_json report.json '[.threads[] | select(.role == "worker" and .samples > 0)] | length >= 5'
  assert_at_least "$(percent cpu.folded '^worker;clone3;start_thread;work_briefly' .)" 95
}

test_stripped_code_borrows_no_name() {
  local start
  strip -o known-chain "$SUBJECTS/known-chain"
  profile_subject split 300 ./known-chain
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
  record_at_least 100 1 kvmprof record --pid "$subject" -F 999
  kill "$subject"
  assert_json report.json '.functions[0] | .name == "spin" and .module == "known-chain"'
}

test_every_linker_and_layout() {
  local linker layout
  for linker in bfd gold lld mold; do
    for layout in -pie -no-pie; do
      echo "$linker $layout"
      build_subject "-fuse-ld=$linker" "$layout"
      profile_subject split 300 ./known-chain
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
  assert_eventually 10 grep -q view/known-chain "/proc/$subject/maps"
  record_at_least 100 1 kvmprof record --pid "$subject" -F 999
  kill "$subject"
  assert_json report.json '.functions[0] | .name == "spin" and .module == "known-chain"'
}

test_stripped_qemu_with_unnamed_threads() {
  use_native_guest
  write_to_disk
  record_at_least 2000 2 kvmprof record --pid "$QEMU_PID" -F 1999
  assert_json report.json '["main", "vcpu", "iothread", "worker"] - [.threads[].role] == []'
  assert_json report.json '[.gaps[].id | select(startswith("guest"))] == ["guest-tcg"] and
    .exits == null'
  assert_lacks "$(<cpu.folded)" unknown

  kvmprof report profile --format json --role iothread,worker >io.json
  assert_json io.json '.samples >= 200 and .stacks.complete >= 0.99 * .samples'
  kvmprof report profile --format folded --role worker >worker.folded
  assert_at_least "$(percent worker.folded '^[^;]+;clone3;.*;pwritev?;.*;vfs_writev?_\[k\]' .)" 10
  assert_at_least "$(weight cpu.folded ';\[coroutine\];.*;bdrv_co_pwritev_part')" 1

  "$SUBJECTS/unwind-oracle" "$QEMU_PID" 3000 >oracle.json
  assert_json oracle.json '.differing == 0 and .whole >= 200'

  kvmprof list --format json >list.json
  assert_json list.json '.vms[] | select(.pid == $pid) | .kvm == false and
    ["main", "vcpu", "iothread", "worker"] - [.threads[].role] == []' --argjson pid "$QEMU_PID"
}
