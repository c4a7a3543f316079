# shellcheck shell=bash
# Builds the file systems that hosts and guests boot from.

# initramfs_begin ROOT INIT: a root with busybox, the relay and the script INIT.
initramfs_begin() {
  local root=$1 init=$2
  [[ -x $RELAY ]] || die "$RELAY is missing; run: meson setup build && meson compile -C build"
  rm -rf "$root"
  mkdir -p "$root"/{bin,dev,etc,proc,run,sys,tmp,var/run}
  install "$init" "$root/init"
  install /bin/busybox "$RELAY" "$root/bin"
  "$root/bin/busybox" --install "$root/bin"
}

# initramfs_add_modules ROOT KERNEL MODULE...: adds them, and what they need, for modprobe.
initramfs_add_modules() {
  local root=$1 kernel=$2 release plan file copy
  shift 2
  release=$(ls "$kernel/lib/modules")
  plan=$(modprobe --config /dev/null --dirname "$kernel" --set-version "$release" \
    --show-depends --all "$@")
  while read -r file; do
    copy=$root${file#"$kernel"}
    mkdir -p "${copy%/*}"
    xz --decompress --stdout --force "$file" >"${copy%.xz}"
  done < <(awk '$1 == "insmod" { print $2 }' <<<"$plan" | sort -u)
  cp "$kernel/lib/modules/$release"/modules.{builtin,builtin.modinfo,order} \
    "$root/lib/modules/$release"
  depmod --basedir "$root" "$release"
}

# libraries_of PROGRAM...: prints the shared libraries that they load.
libraries_of() {
  { ldd "$@" 2>/dev/null || true; } | sed -n 's|^\t[^/]*\(/[^ ]*\) (0x.*|\1|p' | sort -u
}

# initramfs_add_programs ROOT PROGRAM...: puts them in /bin, with their libraries.
initramfs_add_programs() {
  local root=$1
  shift
  (($# > 0)) || return 0
  install "$@" "$root/bin"
  libraries_of "$@" | xargs -r cp --dereference --parents --target-directory "$root"
}

# initramfs_finish ROOT: replaces the folder by the archive ROOT.cpio.
initramfs_finish() {
  (cd "$1" && find . | cpio --create --format newc --owner 0:0 --quiet) >"$1.cpio"
  rm -rf "$1"
}
