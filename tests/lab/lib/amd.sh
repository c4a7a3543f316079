# shellcheck shell=bash
# The AMD host: QEMU emulates SVM and nested paging, and Linux runs kvm_amd on them.

AMD_HOST_LINES=8

# share_option TAG PATH [OPTION]
share_option() {
  echo "local,mount_tag=$1,path=$2,security_model=none,multidevs=remap${3:+,$3}"
}

# boot_amd_host KERNEL CPUS MEMORY_MIB COMMAND_LINE IMAGES CLOCK
boot_amd_host() {
  local kernel=$1 cpus=$2 memory=$3 command_line=$4 host=$LAB_DIR/host emulator lines
  local accelerator=(-accel 'tcg,thread=multi')
  choose_emulator "$cpus"
  if [[ $6 == instructions ]]; then
    accelerator=(-accel 'tcg,thread=single' -icount 'shift=0,sleep=on')
    # This clock stops a CPU at any instruction, just as another CPU's kick does.
    choose_emulator 2
  fi

  initramfs_begin "$host/initrd" "$LAB_SOURCE/host/amd-init"
  initramfs_add_modules "$host/initrd" "$kernel" virtio_pci virtio_console virtio_blk \
    9pnet_virtio 9p ext4 kvm_amd vhost_net vhost_vsock
  build_host_overlay "$host/initrd/overlay" "$kernel" '/dev/vport*'
  cp "$host/initrd/overlay/etc/lab.env" "$host/initrd/etc"
  initramfs_finish "$host/initrd"
  truncate --size 16G "$host/disk.raw"
  mkfs.ext4 -q -E lazy_journal_init=1 "$host/disk.raw"
  make_lines "$host/lines" "$AMD_HOST_LINES"
  mapfile -t lines < <(line_options "$host/lines" "$AMD_HOST_LINES")

  "${emulator[@]}" -nodefaults -no-user-config -display none -no-reboot -daemonize -pidfile "$host/pid" \
    "${accelerator[@]}" -cpu max -smp "$cpus" -m "$memory" \
    -kernel "$kernel/vmlinuz" -initrd "$host/initrd.cpio" -append "$command_line" \
    -serial "file:$host/console.log" "${lines[@]}" \
    -drive "file=$host/disk.raw,format=raw,if=virtio,cache=unsafe" \
    -virtfs "$(share_option usr /usr readonly=on)" \
    -virtfs "$(share_option cache "$LAB_CACHE" readonly=on)" \
    -virtfs "$(share_option top "$TOP")" \
    -virtfs "$(share_option build "$BUILD_DIR")" \
    -virtfs "$(share_option lab "$LAB_DIR")"
}
