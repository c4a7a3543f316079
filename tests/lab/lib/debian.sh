# shellcheck shell=bash disable=SC2154 # parse_guest_options fills `guest`.
# The Debian guest. Its image is built once and booted once; every start resumes a copy of that boot.

build_debian_image() {
  local archive packages
  install_packages lab debian
  announce_download "building the Debian guest, which takes some minutes"
  archive=$(debian_archive)
  mapfile -t packages < <(read_list "$LAB_SOURCE/debian/packages.txt")
  as_root "$LAB_SOURCE/debian/build-image" "$archive" "$RELAY" "${packages[@]}"
}

# Prints the image's folder. Of this project's programs it holds only the relay.
debian_image() {
  local recipe
  mapfile -t recipe < <(find "$LAB_SOURCE"/{debian,relay} -type f | LC_ALL=C sort)
  cached "debian-$(digest_of "${recipe[@]}")" build_debian_image
}

# boot_and_save NAME: leaves the booted guest's memory and disk in the working directory.
boot_and_save() {
  local name=$1 folder=$LAB_DIR/domains/$1
  say "booting the Debian guest, which takes some minutes; later starts resume this boot"
  launch_domain "$name"
  in_domain "$name" "$BOOT_SECONDS" sh -c 'systemctl is-system-running --wait >/dev/null && sync ||
    ! systemctl --failed' </dev/null || die "a service of the Debian guest did not start"
  # shellcheck disable=SC2016 # The host's shell expands these.
  on_host "$BOOT_SECONDS" sh -ec 'virsh -q save "$0" "$1/memory"; cp "$1/memory" "$1/root.qcow2" "$2"
    stop-domain "$0"' "$name" "$IMAGES/$name" "$folder" </dev/null
  mv "$folder"/{memory,root.qcow2} .
}

# link_debian_files NAME: puts what start-domain needs beside the domain's XML.
link_debian_files() {
  local folder=$LAB_DIR/domains/$1 image machine saved
  ! host_is_intel || die "the Debian guest needs the AMD host"
  image=$(debian_image)
  ln -s "$image"/{base.qcow2,initrd.cpio,vmlinuz} "$folder"
  # A saved guest fits only the same devices, QEMU, host kernel and emulated CPU.
  machine=$(digest_of "$folder/domain.xml" "$LAB_DIR/host/options" /usr/bin/qemu-system-x86_64)
  saved=$(cached "${image##*/}-saved-$machine" boot_and_save "$1")
  ln -s "$saved" "$folder/saved"
}

# link_debian_disk NAME: likewise for a small guest, which has the image as a second disk.
link_debian_disk() {
  ! host_is_intel || grep -q -- '--images debian' "$LAB_DIR/host/options" ||
    die "this host lacks Debian's image; run: lab up --vendor intel --images debian"
  ln -s "$(debian_image)/base.qcow2" "$LAB_DIR/domains/$1"
}

debian_disk_script() {
  echo 'mkdir /debian && mount -t ext4 -o noatime /dev/vdb /debian'
  printf 'mount --bind /%s /debian/%s\n' dev dev proc proc sys sys
}

# add_debian_image_to DISK: puts it where start-domain would copy it, which takes the Intel host too long.
add_debian_image_to() {
  local image
  image=$(debian_image)
  printf '%s\n' "cd $IMAGES" "write \"$image/base.qcow2\" ${image##*/}.qcow2" | debugfs -w -f - "$1" &>/dev/null
}

extract_debian_programs() {
  qemu-img convert -O raw "$1/base.qcow2" root.raw
  mkdir -p usr/lib
  debugfs -f - root.raw >/dev/null <<<'rdump /usr/bin /usr/sbin /usr/local usr
    rdump /usr/lib/postgresql /usr/lib/python3.11 /usr/lib/systemd /usr/lib/x86_64-linux-gnu usr/lib'
  rm root.raw
}

# Prints a folder that has the image's programs and libraries, each at its own path.
debian_programs() {
  local image
  image=$(debian_image)
  cached "${image##*/}-programs" extract_debian_programs "$image"
}

debian_start_script() {
  echo "date --set @$EPOCHSECONDS >/dev/null; modprobe -a ${guest_modules[*]}"
  guest_network_script
  [[ -v guest[qemu-ga] ]] || echo 'systemctl stop qemu-guest-agent'
  [[ ! -v guest[agent] ]] || echo 'systemctl start kvmprof-agent'
}

# equip_debian_guest NAME: gives it the agent as now built, and what its options ask for.
equip_debian_guest() {
  local files=$LAB_DIR/domains/$1/files agent=$BUILD_DIR/guest-agent/kvmprof-agent
  install -D -t "$files/usr/local/bin" "$agent" "${guest_programs[@]}"
  strip --strip-debug "$files/usr/local/bin/kvmprof-agent"
  mkdir -p "$files/etc/systemd/system"
  sed 's|@bindir@|/usr/local/bin|' "$TOP/guest-agent/kvmprof-agent.service.in" \
    >"$files/etc/systemd/system/kvmprof-agent.service"
  tar --create --gzip --owner 0 --group 0 --directory "$files" etc usr |
    in_domain "$1" "$BOOT_SECONDS" sh -ec "tar -xzmC / --no-overwrite-dir; $(debian_start_script); sync"
}
