# shellcheck shell=bash
# The Intel host: Bochs emulates VMX and EPT, and Linux runs kvm_intel on them. Bochs can't share a
# folder, so the host's root is a disk, and other files cross as an archive on a second disk.

# The packages of which the Intel host has a copy.
INTEL_HOST_PACKAGES=(bash coreutils dash findutils grep hostname kmod libc-bin libvirt-clients
  libvirt-daemon libvirt-daemon-driver-qemu libvirt0 mount procps qemu-system-common
  qemu-system-data qemu-system-x86 qemu-utils seabios sed tar util-linux)

# copy_packages ROOT: copies their files, and the libraries that they and kvmprof load.
copy_packages() {
  local root=$1 files programs
  files=$(dpkg-query --listfiles "${INTEL_HOST_PACKAGES[@]}" | grep -E '^/(usr|s?bin|lib)/' |
    grep -vE '^/usr/share/(doc|info|locale|man)/')
  mapfile -t programs < <(grep -E 'bin/|\.so' <<<"$files")
  libraries_of "${programs[@]}" "$BUILD_DIR"/host/kvmprof{,-reader} |
    sed -E 's,^(/usr)?/,,' | cpio --pass-through -dLu --quiet --directory /usr "$root/usr"
  sed -E 's,^(/usr)?/,,' <<<"$files" | cpio --pass-through -du --quiet --directory /usr "$root/usr"
  ln -s /opt/lab/busybox "$root/usr/bin/ip"
}

# make_boot_cd FILE KERNEL INITRD COMMAND_LINE
make_boot_cd() {
  local files=$1.files
  mkdir "$files"
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$2/vmlinuz" "$files"
  cp "$3" "$files/initrd"
  echo "default vmlinuz initrd=initrd $4" >"$files/isolinux.cfg"
  xorriso -report_about sorry -as mkisofs -quiet -o "$1" \
    -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$files" 2>/dev/null
  rm -r "$files"
}

boot_intel_host() {
  boot_bochs_host corei7_haswell_4770 kvm_intel "$@"
}

# Unlike QEMU's AMD CPU, this one tells KVM where the next instruction is, which its fast path needs.
boot_bulldozer_host() {
  boot_bochs_host zambezi kvm_amd "$@"
}

# boot_bochs_host MODEL MODULE KERNEL CPUS MEMORY_MIB COMMAND_LINE IMAGES. Bochs runs on one thread, so
# CPUS is unused.
boot_bochs_host() {
  local model=$1 module=$2 kernel=$3 memory=$5 command_line=$6 images=$7 host=$LAB_DIR/host
  install_packages intel
  initramfs_begin "$host/initrd" "$LAB_SOURCE/host/intel-init"
  initramfs_add_modules "$host/initrd" "$kernel" ata_piix sd_mod ext4 \
    "$module" vhost_net vhost_vsock
  initramfs_finish "$host/initrd"
  make_boot_cd "$host/boot.iso" "$kernel" "$host/initrd.cpio" "$command_line LAB_KVM=$module loglevel=5"

  build_host_overlay "$host/root" "$kernel" '/dev/ttyS1 /dev/ttyS2'
  mkdir -p "$host/root"/{usr,var/lib/libvirt/images,"$TOP"}
  copy_packages "$host/root"
  # Bochs wants whole cylinders of 16 heads and 63 sectors.
  truncate --size $((8000 * 16 * 63 * 512)) "$host"/{root,transfer}.raw
  mkfs.ext4 -q -O ^has_journal -d "$host/root" "$host/root.raw"
  rm -r "$host/root"
  [[ $images == none ]] || add_debian_image_to "$host/root.raw"

  make_lines "$host/lines" 2
  sed "s/MODEL/$model/; s/MEGS/$((memory < 2048 ? memory : 2048))/" "$LAB_SOURCE/host/bochsrc" >"$host/bochsrc"
  setsid --fork "$LAB_SOURCE/host/run-bochs" "$host/pid" </dev/null >"$host/bochs.out" 2>&1
  # Unlike a virtio port, a UART drops what it is sent before it is open.
  await 30 is_running "$host/pid" && await 900 intel_host_is_up_or_gone
}

intel_host_is_up_or_gone() {
  grep -qs 'lab: serving' "$LAB_DIR/host/console.log" || is_gone "$LAB_DIR/host/pid"
}

host_is_intel() {
  [[ -e $LAB_DIR/host/transfer.raw ]]
}

# push_files PATH...: makes the host see these absolute paths as they are here.
push_files() {
  local disk=$LAB_DIR/host/transfer.raw
  host_is_intel || return 0
  {
    flock 9
    tar --create --absolute-names "$@" 1<>"$disk"
    on_host 60 sh -c 'blockdev --flushbufs /dev/sdb && tar -xPmf /dev/sdb' </dev/null
  } 9>"$disk.lock"
}

# pull_files FOLDER: brings back what the host has in that folder.
pull_files() {
  local disk=$LAB_DIR/host/transfer.raw
  host_is_intel || return 0
  {
    flock 9
    # shellcheck disable=SC2016 # The host's shell expands it.
    on_host 60 sh -c 'tar -cf /dev/sdb -C "$0" . && sync /dev/sdb' "$1" </dev/null
    tar --extract --touch --no-same-owner --file "$disk" --directory "$1"
  } 9>"$disk.lock"
}
