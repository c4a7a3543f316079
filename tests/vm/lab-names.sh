# shellcheck shell=bash disable=SC2154,SC2016
# A guest's programs, its kernel's source, and what `perf kvm` records of it.

prepare() {
  fetch_lab
  debug_kernel
  mended_emulator
}

readonly IN_SPIN='\[process: known-chain\];_start_\[u\];.*;main_\[u\];([^;]*_\[u\];)*spin_\[u\] '

use_named_guest() {
  use_guest --agent --program "$SUBJECTS/known-chain"
}

test_guest_programs_are_named() {
  use_named_guest
  guest --background known-chain libraries >/dev/null
  guest --background known-chain split >/dev/null
  record_at_least 1000 5 host kvmprof record --domain vm1 -F 499
  assert_at_least "$(weight cpu.folded "$IN_SPIN")" 100
  # The vDSO's inner functions have no symbol anywhere.
  grep -v ';vdso+' cpu.folded >files.folded
  assert_at_most "$(percent files.folded '(\(user code\)|\+0x[0-9a-f]+)_\[u\] ' 'known-chain\];.*_\[u\] ')" 2 \
    "the share of nameless leaves"
  assert_json report.json '[["known-chain", "spin"], ["libc.so.6", "abs"]] -
    [.functions[] | select(.layer == "guest-user") | [.module, .name]] == []'
  # The host has the debug file of that very libc.
  assert_json report.json 'any(.functions[]; .name == "abs" and (.file | endswith("abs.c")))'
}

test_processes_that_have_gone_get_no_others_name() {
  use_named_guest
  guest --background known-chain split >/dev/null
  guest --background 'while :; do cat /proc/uptime; done >/dev/null' >/dev/null
  record_at_least 500 10 host kvmprof record --domain vm1
  assert_at_least "$(weight cpu.folded "\[process: (cat|exe|sh)\];${USER_FRAMES}[a-z]+\+0x[0-9a-f]+_\[u\] ")" 1
  assert_at_least "$(weight cpu.folded "$IN_SPIN")" 10
  assert_equal "$(percent cpu.folded '\[process: known-chain\];' ';spin_\[u\]')" 100
  assert_json report.json '.lost | all(. == 0)'
}

test_guest_kernel_source() {
  local debug
  debug=$(debug_kernel)
  use_named_guest
  load_kernel disk
  record_at_least 1000 5 host kvmprof record --domain vm1 -F 499 --guest-symbols none
  assert_lacks "$(<cpu.folded)" 'vfs_write_[g]'
  assert_status 1 kvmprof annotate profile 'vfs_write_[g]'

  read_profile --guestvmlinux "$debug/vmlinux" --symfs "$debug"
  assert_json report.json '[.functions[] | select(.layer == "guest-kernel")] |
    any(.name == "vfs_write" and (.file | endswith("fs/read_write.c"))) and
    any(.name == "virtio_queue_rq" and .module == "virtio_blk" and (.file | endswith("virtio_blk.c")))
    and any(.inlined)'
  for function in 'vfs_write_[g]' virtio_queue_rq; do
    kvmprof annotate profile "$function" --symfs "$debug" --format json >annotated.json
    assert_json annotated.json '.functions[0] | .layer == "guest-kernel" and .note == null and
      (.instructions | max_by(.total - .self) | (.text | test("^(call|jmp)")) and .line > 0)'
  done
}

test_perf_kvm() {
  use_named_guest
  load_kernel zero
  guest cat /proc/kallsyms >kallsyms
  guest cat /proc/modules >modules
  host "perf kvm --host --guest --guestkallsyms kallsyms --guestmodules modules record \
    -N -e cpu-clock -F 499 -o profile -t $(vcpu_tid) -- sleep 5"
  read_profile --guestkallsyms kallsyms --guestmodules modules
  assert_at_least "$(percent cpu.folded '^CPU 0/KVM;\[guest\];[^;]*;[a-z_]+_\[g\] ' '_\[g\] ')" 80
  assert_at_least "$(weight cpu.folded ';(read_zero|clear_user_[a-z_]*)_\[g\] ')" 100
  assert_json report.json 'any(.threads[]; .name == "CPU 0/KVM" and .role == "vcpu")'

  read_profile --guestvmlinux "$(debug_kernel)/vmlinux" --no-inline
  assert_at_least "$(weight cpu.folded ';(read_zero|clear_user_[a-z_]*)_\[g\] ')" 100
}

# Over a quarter of this kernel's text is padding.
test_kernel_agrees_with_addr2line() {
  local vmlinux
  vmlinux=$(debug_kernel)/vmlinux
  assert_names_agree "$vmlinux" "$vmlinux" 6000
}

# Debian 12's own QEMU is too old for -perfmap. With split-wx, its code lies in a memfd.
test_code_that_tcg_generates_is_named() {
  local emulator options qemu
  choose_emulator 2
  for options in tcg tcg,split-wx=on; do
    "${emulator[@]}" -accel "$options" -perfmap -nodefaults -display none \
      -kernel "$(guest_kernel 6.1)/vmlinuz" -append panic=-1 &
    qemu=$!
    assert_eventually test -s "/tmp/perf-$qemu.map"
    record_until 'any(.functions[]; .name | startswith("guest-0xffffffff"))' kvmprof record --pid "$qemu"
    kill "$qemu"
    rm "/tmp/perf-$qemu.map"
  done
}
