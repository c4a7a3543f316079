# shellcheck shell=bash
# The AMD host: QEMU emulates SVM and nested paging, and Linux runs kvm_amd on them.

AMD_HOST_LINES=8

# share_option TAG PATH [OPTION]
share_option() {
  echo "local,mount_tag=$1,path=$2,security_model=none,multidevs=remap${3:+,$3}"
}

# Whenever any emulated CPU restores its FPU, QEMU's cpu_clear_ignne() rewrites the first CPU's
# hflags2, without a lock. That word also says whether interrupts and nested paging are on, so a
# VM entry or exit at that moment is half undone, and the guest or the host dies. Linux has no use
# for IGNNE, so the function is made to return at once.
mend_emulator() {
  local offset
  offset=$(objdump --file-offsets --disassemble=cpu_clear_ignne "$1" |
    sed -n 's/^[0-9a-f]* <cpu_clear_ignne.*(File Offset: \(0x[0-9a-f]*\)):$/\1/p')
  [[ -n $offset ]] || die "$1 has no cpu_clear_ignne; see whether it still needs mend_emulator"
  printf '\xc3' | dd of="$1" bs=1 seek=$((offset)) conv=notrunc status=none
}

# Debian 12's own QEMU 7.2 is more prone to freeze under load.
fetch_emulator() {
  unpack_packages bookworm-backports qemu-system-{x86,common,data} seabios
  mend_emulator usr/bin/qemu-system-x86_64
}

# boot_amd_host KERNEL CPUS MEMORY_MIB COMMAND_LINE
boot_amd_host() {
  local kernel=$1 cpus=$2 memory=$3 command_line=$4 host=$LAB_DIR/host qemu lines
  qemu=$(cached mended-emulator fetch_emulator)

  initramfs_begin "$host/initrd" "$LAB_SOURCE/host/amd-init"
  initramfs_add_modules "$host/initrd" "$kernel" virtio_pci virtio_console virtio_blk \
    9pnet_virtio 9p crc32c_generic ext4 kvm_amd vhost_net vhost_vsock
  build_host_overlay "$host/initrd/overlay" "$kernel" '/dev/vport*'
  cp "$host/initrd/overlay/etc/lab.env" "$host/initrd/etc"
  initramfs_finish "$host/initrd"
  truncate --size 16G "$host/disk.raw"
  mkfs.ext4 -q -E lazy_journal_init=1 "$host/disk.raw"
  make_lines "$host/lines" "$AMD_HOST_LINES"
  mapfile -t lines < <(line_options "$host/lines" "$AMD_HOST_LINES")

  QEMU_MODULE_DIR=$qemu/usr/lib/x86_64-linux-gnu/qemu "$qemu/usr/bin/qemu-system-x86_64" \
    -L "$qemu/usr/share/qemu" -L "$qemu/usr/share/seabios" \
    -nodefaults -no-user-config -display none -no-reboot -daemonize -pidfile "$host/pid" \
    -accel tcg,thread=multi -cpu max -smp "$cpus" -m "$memory" \
    -kernel "$kernel/vmlinuz" -initrd "$host/initrd.cpio" -append "$command_line" \
    -serial "file:$host/console.log" "${lines[@]}" \
    -drive "file=$host/disk.raw,format=raw,if=virtio,cache=unsafe" \
    -virtfs "$(share_option usr /usr readonly=on)" \
    -virtfs "$(share_option cache "$LAB_CACHE" readonly=on)" \
    -virtfs "$(share_option top "$TOP")" \
    -virtfs "$(share_option build "$BUILD_DIR")" \
    -virtfs "$(share_option lab "$LAB_DIR")"
}
