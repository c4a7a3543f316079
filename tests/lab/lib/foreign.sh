# shellcheck shell=bash
# Debian 13 machines of other architectures, aarch64 and riscv64, in which perf makes recordings.

# unpack_foreign_root DEBIAN-ARCHITECTURE
unpack_foreign_root() {
  local suite=trixie:$1 packages
  mapfile -t packages < <(suite_apt "$suite" apt-get --simulate --no-install-recommends install \
    busybox-static coreutils libc6-dbg libc6-dev libgcc-14-dev linux-perf |
    awk '$1 == "Inst" { print $2 }')
  packages+=("$(suite_apt "$suite" apt-cache depends "linux-image-$1" |
    awk '/Depends: linux-image/ { print $2; exit }')")
  unpack_packages "$suite" "${packages[@]}"
  ln -s usr/lib lib
  depmod --basedir . "$(ls lib/modules)"
}

# foreign_root ARCHITECTURE: prints a folder with the machine's files, fit for --symfs.
foreign_root() {
  cached "root-$1" unpack_foreign_root "${1/aarch64/arm64}"
}

# foreign_compile ARCHITECTURE CLANG-ARGUMENT...
foreign_compile() {
  local options=()
  # As Debian 13 builds its own packages: return addresses are signed.
  [[ $1 != aarch64 ]] || options=(-mbranch-protection=standard)
  clang "--target=$1-linux-gnu" "--sysroot=$(foreign_root "$1")" -fuse-ld=mold -Wl,--build-id \
    -fasynchronous-unwind-tables "${options[@]}" "${@:2}"
}

# add_foreign_program INITRAMFS ROOT FILE: copies FILE, which is in ROOT, and what it loads.
add_foreign_program() {
  local library
  [[ ! -e $1${3#"$2"} ]] || return 0
  install -D "$3" "$1${3#"$2"}"
  for library in $(readelf --dynamic "$3" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
    add_foreign_program "$1" "$2" "$(echo "$2"/usr/lib/*-linux-gnu/"$library")"
  done
}

# foreign_run ARCHITECTURE FOLDER SCRIPT: runs SCRIPT in the machine's /work, a copy of FOLDER, and
# copies that back.
foreign_run() {
  local root program initrd=$2.initrd machine=(-machine virt) console=ttyS0
  root=$(foreign_root "$1")
  if [[ $1 == aarch64 ]]; then
    machine+=(-cpu 'max,pauth-impdef=on,sve=off')
    console=ttyAMA0
  fi
  mkdir -p "$initrd"/{dev,proc,sys,tmp,usr/lib}
  ln -s usr/bin "$initrd/bin"
  ln -s usr/lib "$initrd/lib"
  install "$LAB_SOURCE/guest/foreign-init" "$initrd/init"
  cp -r "$2" "$initrd/work"
  echo "$3" >"$initrd/script"
  cp "$root"/usr/lib/ld-linux-* "$initrd/usr/lib"
  for program in busybox dd perf; do
    add_foreign_program "$initrd" "$root" "$root/usr/bin/$program"
  done
  initramfs_add_modules "$initrd" "$root" virtio_mmio virtio_blk brd
  initramfs_finish "$initrd"

  truncate --size 256M "$2.tar"
  timeout 600 "qemu-system-$1" "${machine[@]}" -nodefaults -display none -no-reboot -m 1024 \
    -kernel "$root"/boot/vmlinu* -initrd "$initrd.cpio" -serial "file:$2.log" \
    -append "console=$console quiet panic=-1 cryptomgr.notests" \
    -drive "if=none,id=out,file=$2.tar,format=raw" -device virtio-blk-device,drive=out
  grep -q 'the script succeeded' "$2.log" || die "the $1 machine failed: $(tail -n 30 "$2.log")"
  tar -xf "$2.tar" -C "$2"
  rm "$initrd.cpio" "$2.tar"
}
