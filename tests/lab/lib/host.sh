# shellcheck shell=bash
# A lab's KVM host, whichever emulator it runs in.

# build_host_overlay ROOT KERNEL PORTS: all of the host's root but /usr. PORTS are the relay's.
build_host_overlay() {
  local root=$1 kernel=$2 ports=$3 folder
  mkdir -p "$root"/{dev,home/tester,opt/lab,proc,root,run,sys,tmp,var/{cache,log/libvirt,tmp}}
  for folder in bin lib lib64 sbin; do
    ln -s "usr/$folder" "$root"
  done
  ln -s ../run "$root/var/run"
  cp -r "$LAB_SOURCE/host/etc" "$root"
  cp -a /etc/{alternatives,ld.so.cache} "$root/etc"
  install /bin/busybox "$RELAY" \
    "$LAB_SOURCE"/host/{as-user,modprobe,qm,start,start-domain,stop-domain} "$root/opt/lab"
  printf 'export %s=%s\n' TOP "${TOP@Q}" BUILD_DIR "${BUILD_DIR@Q}" LAB_DIR "${LAB_DIR@Q}" \
    LAB_CACHE "${LAB_CACHE@Q}" HOST_KERNEL "${kernel@Q}" LAB_PORTS "${ports@Q}" >"$root/etc/lab.env"
}

# patience SECONDS: prints how long to wait on this host for what takes the AMD one that long.
patience() {
  if host_is_intel; then echo $(($1 * 8)); else echo "$1"; fi
}

# on_host SECONDS PROGRAM ARGUMENT...
on_host() {
  "$RELAY" call "$LAB_DIR/host/lines" "$(patience "$1")" "${@:2}"
}

host_answers() {
  is_running "$LAB_DIR/host/pid" && on_host "${1:-30}" true </dev/null 2>/dev/null
}

host_down() {
  end_process "$LAB_DIR/host/pid"
  rm -rf "$LAB_DIR"/{domains,host}
}

push_kvmprof() {
  [[ ! -e $BUILD_DIR/host/kvmprof ]] || push_files "$BUILD_DIR"/host/kvmprof{,-reader}
}

# kvmprof_with_reader FILE: prints the path of a copy of kvmprof, on the host, that has it as its reader.
kvmprof_with_reader() {
  local folder=$LAB_DIR/host/with-${1##*/}
  mkdir -p "$folder"
  strip --strip-debug -o "$folder/kvmprof" "$BUILD_DIR/host/kvmprof"
  strip --strip-debug -o "$folder/kvmprof-reader" "$1"
  push_files "$folder"
  echo "$folder/kvmprof"
}

unpack_apparmor() {
  unpack_packages bookworm apparmor libvirt-daemon-system
}

apparmor_files() {
  cached apparmor unpack_apparmor
}

# host_up OPTION...: starts a host, unless one with these options is running and answers.
host_up() {
  local options=$* vendor=amd series=6.1 cpus=2 memory=4096 append='' cgroups=2 apparmor=''
  local images=none clock=real kernel
  while (($# > 0)); do
    case $1 in
      --vendor) vendor=${2:?} ;;
      --kernel) series=${2:?} ;;
      --cpus) cpus=${2:?} ;;
      --memory) memory=${2:?} ;;
      --append) append=${2:?} ;;
      --cgroups) cgroups=${2:?} ;;
      --images) images=${2:?} ;;
      --clock) clock=${2:?} ;;
      --security) [[ ${2:?} == none ]] || apparmor=$(apparmor_files) ;;
      *) die "no option '$1'; see: lab help" ;;
    esac
    shift 2
  done
  [[ $vendor =~ ^(amd|intel|bulldozer)$ ]] || die "no vendor '$vendor': choose amd, intel or bulldozer"
  if [[ -e $LAB_DIR/host/options && $(<"$LAB_DIR/host/options") == "$options" ]] && host_answers; then
    push_kvmprof
    return
  fi

  install_packages lab
  kernel=$(host_kernel "$series")
  host_down
  mkdir -p "$LAB_DIR"/{domains,host}
  "boot_${vendor}_host" "$kernel" "$cpus" "$memory" \
    "$QUICK_BOOT mitigations=off LAB_CGROUPS=$cgroups ${apparmor:+LAB_APPARMOR=$apparmor} $append" "$images" "$clock"
  if ! host_answers "$BOOT_SECONDS"; then
    tail -n 30 "$LAB_DIR/host/console.log" >&2
    end_process "$LAB_DIR/host/pid"
    die "the host did not start; its console is in $LAB_DIR/host/console.log"
  fi
  push_kvmprof
  echo "$options" >"$LAB_DIR/host/options"
}
