# shellcheck shell=bash disable=SC2154,SC2016
# Names from the vmlinuz of each kernel, against what that kernel says when it runs. No lab is needed.

prepare() {
  local kernel
  for kernel in 5.10 6.1 6.12 7.3; do
    guest_kernel "$kernel"
  done
  host_kernel 6.1
}

check_vmlinuz() {
  use_native_guest --kernel "$1"
  guest_kallsyms >kallsyms
  assert_vmlinuz_names_agree "$(guest_kernel "$1")/vmlinuz"
}

test_linux_5_10() {
  check_vmlinuz 5.10
}

test_linux_6_12() {
  check_vmlinuz 6.12
}

test_linux_7_3() {
  check_vmlinuz 7.3
}

# Leaves in $stdout what a recording says of the guest's symbol list with VMLINUZ.
record_with() {
  assert_status 0 kvmprof record --pid "$QEMU_PID" --duration 1s -o profile \
    --guestkallsyms kallsyms --guestvmlinux "$1"
}

test_recording_takes_only_the_guests_own_kernel() {
  check_vmlinuz 6.1
  record_with "$(guest_kernel 6.1)/vmlinuz"
  assert_lacks "$stdout" 'was not used'
  record_with "$(host_kernel 6.1)/vmlinuz"
  assert_contains "$stdout" 'was not used'
}

test_every_compression() {
  local packer kernel start size
  kernel=$(guest_kernel 6.1)/vmlinuz
  "$SUBJECTS/name-addresses" "$kernel" 1000 >expected
  read -r start size < <(od -An -tu4 -j $((0x248)) -N 8 "$kernel")
  start=$((start + ($(od -An -tu1 -j $((0x1f1)) -N 1 "$kernel") + 1) * 512))
  head -c $((start + size - 4)) "$kernel" | tail -c +$((start + 1)) | lz4 -d >stripped
  "$SUBJECTS/name-addresses" stripped 1000 | cmp - expected

  # As the kernel's build does it: all but gzip have the unpacked size added.
  for packer in 'gzip -1' 'xz --x86 --lzma2=preset=0 --check=crc32' 'zstd -1' 'bzip2 -1' 'lzma -0'; do
    $packer <stripped >payload
    [[ $packer == gzip* ]] || perl -e 'print pack "V", -s "stripped"' >>payload
    head -c "$start" "$kernel" | cat - payload >vmlinuz
    perl -e 'print pack "V", -s "payload"' | dd of=vmlinuz bs=1 seek=$((0x24c)) conv=notrunc status=none
    "$SUBJECTS/name-addresses" vmlinuz 1000 | cmp - expected
  done
}
