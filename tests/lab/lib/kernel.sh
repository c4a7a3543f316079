# shellcheck shell=bash
# Kernels for hosts and guests. Each is a cache folder that holds vmlinuz and lib/modules.

# unpack_debian_kernel SUITE SERIES FLAVOUR [1]: the newest, or with 1 the oldest.
# The package's name changes with every update.
unpack_debian_kernel() {
  local suite=$1 series=$2 flavour=$3 package release parts
  package=$(suite_apt "$suite" apt-cache pkgnames "linux-image-$series." |
    grep -E "[0-9]-$flavour\$" | sort -V | sed -n "${4:-\$}p") || die "$suite has no Linux $series"
  release=${package#linux-image-}
  # The newest kernels come in several packages.
  mapfile -t parts < <(suite_apt "$suite" apt-cache pkgnames linux- |
    grep -xE "linux-(base|binary|modules)-${release//+/[+]}")
  unpack_packages "$suite" "$package" "${parts[@]}"
  [[ -d lib ]] || ln -s usr/lib lib
  depmod --basedir . "$release"
  ln "$(find . -type f -name 'vmlinuz*' -print -quit)" vmlinuz
}

# Debian's x86 kernels all unwind with ORC, so one with frame pointers has to be built.
build_frame_pointer_kernel() {
  local config=$LAB_SOURCE/guest/frame-pointer.config dropped
  local make=(nice -n 19 make -s -C source "-j$(nproc)")
  install_packages kernel
  unpack_packages bookworm linux-source-6.1
  say "building a kernel with frame pointers, which takes some minutes"
  mkdir source
  tar -xf usr/src/linux-source-6.1.tar.xz -C source --strip-components=1
  "${make[@]}" KCONFIG_ALLCONFIG="$config" allnoconfig
  if dropped=$(grep ^CONFIG "$config" | grep -vxFf source/.config); then
    die "the kernel's configuration did not take: $dropped"
  fi
  "${make[@]}" bzImage modules
  "${make[@]}" INSTALL_MOD_PATH="$PWD" INSTALL_MOD_STRIP=1 modules_install
  mv source/arch/x86/boot/bzImage vmlinuz
  mv source/{vmlinux,System.map} .
  rm -rf source usr
}

# unpack_debug_kernel RELEASE: its vmlinux, and of its modules the one that tests use.
unpack_debug_kernel() {
  announce_download "fetching the debug files of Linux $1"
  suite_apt bookworm apt-get download "linux-image-$1-dbg"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards '*/boot/*' '*/virtio_blk.ko'
  ln usr/lib/debug/boot/vmlinux-* vmlinux
  rm -r ./*.deb apt
}

# Prints a folder, fit for --symfs, with the debug files of the default guest kernel.
debug_kernel() {
  local release
  release=$(ls "$(guest_kernel 6.1)/lib/modules")
  cached "debug-$release" unpack_debug_kernel "$release"
}

# describe_kvm_types SUITE RELEASE: makes kvm.btf from that kernel's headers.
describe_kvm_types() {
  local folder options=(-isystem "$(gcc -print-file-name=include)")
  install_packages btf
  unpack_packages "$1" "linux-headers-$2" "linux-headers-${2%-*}-common"
  for folder in usr/src/*/{,arch/x86/}include{,/generated}{,/uapi}; do
    options+=("-I$folder")
  done
  printf '#include <linux/%s.h>\n' kconfig compiler_types fdtable kvm_host |
    gcc -x c -c -g -O2 -w -fno-eliminate-unused-debug-types -fno-pie -nostdinc -D__KERNEL__ \
      -DCC_USING_FENTRY -DKBUILD_MODNAME='"kvm"' "${options[@]}" -o kvm.o -
  pahole --btf_encode_detached=kvm.btf kvm.o
  rm -r kvm.o lib usr
}

# Prints a folder with the BTF that KVM lacks on the 5.10 host.
old_kvm_btf() {
  local release
  release=$(ls "$(host_kernel 5.10)/lib/modules")
  cached "kvm-btf-$release" describe_kvm_types bullseye "$release"
}

# host_kernel SERIES: prints the kernel's folder.
host_kernel() {
  case $1 in
    5.10) cached "host-$1" unpack_debian_kernel bullseye "$1" amd64 ;;
    6.1 | 6.12) cached "host-$1" unpack_debian_kernel bookworm "$1" amd64 ;;
    6.1-oldest) cached "host-$1" unpack_debian_kernel bookworm 6.1 amd64 1 ;;
    7.3) cached "host-$1" unpack_debian_kernel trixie-backports "$1" amd64 ;;
    *) die "no host kernel '$1': choose 5.10, 6.1, 6.1-oldest, 6.12 or 7.3" ;;
  esac
}

# guest_kernel FLAVOUR: prints the kernel's folder.
guest_kernel() {
  local digest
  case $1 in
    5.10) cached "guest-$1" unpack_debian_kernel bullseye "$1" cloud-amd64 ;;
    6.1 | 6.12) cached "guest-$1" unpack_debian_kernel bookworm "$1" cloud-amd64 ;;
    7.3) cached "guest-$1" unpack_debian_kernel trixie-backports "$1" cloud-amd64 ;;
    frame-pointer)
      digest=$(read_list "$LAB_SOURCE/guest/frame-pointer.config" | digest_of -)
      cached "guest-$1-$digest" build_frame_pointer_kernel
      ;;
    *) die "no guest kernel '$1': choose 5.10, 6.1, 6.12, 7.3 or frame-pointer" ;;
  esac
}
