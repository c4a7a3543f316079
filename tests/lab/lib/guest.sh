# shellcheck shell=bash
# A guest's options, and the image of the small guest that the labs, native tests and demo boot.

export GUEST_LINES=4

# parse_guest_options OPTION...: fills the table `guest` and the lists guest_modules and
# guest_programs. `lab help` describes the options.
parse_guest_options() {
  declare -gA guest=([kernel]=6.1 [vcpus]='' [memory]='' [cpu]='' [append]='' [machine]=pc
    ['disk-format']=raw ['disk-size']=256M ['disk-driver']="cache='writeback' io='threads'"
    ['disk-xml']='' ['device-xml']='' ['cpu-xml']='' ['domain-xml']='' ['os-xml']='' ['max-vcpus']=''
    [balloon]=none)
  guest_modules=(virtio_pci virtio_console virtio_blk)
  guest_programs=()
  while (($# > 0)); do
    case $1 in
      --agent | --agent-channel | --debian | --debian-disk | --net | --no-agent | --no-iothread | \
        --no-qemu-ga | --qemu-ga | --session | --vsock)
        guest[${1#--}]=yes
        shift
        continue
        ;;
    esac
    [[ $1 == --?* && $# -ge 2 ]] || die "'$1' is not an option, or lacks its value; see: lab help"
    case $1 in
      --module) guest_modules+=("$2") ;;
      --program) guest_programs+=("$2") ;;
      *)
        [[ -v guest[${1#--}] ]] || die "no option '$1'; see: lab help"
        guest[${1#--}]=$2
        ;;
    esac
    shift 2
  done
  complete_guest_options
}

complete_guest_options() {
  if [[ -v guest[debian] ]]; then
    [[ ${guest[kernel]} == 6.1 ]] || die "the Debian guest has its own kernel; leave out --kernel"
    : "${guest[vcpus]:=2}" "${guest[memory]:=768}"
    guest[agent]=yes guest[qemu-ga]=yes
  fi
  if [[ -v guest[debian-disk] ]]; then
    : "${guest[memory]:=512}"
    guest_modules+=(ext4)
    guest_programs+=("$LAB_SOURCE/guest/in-debian")
  fi
  : "${guest[vcpus]:=1}" "${guest[memory]:=256}"
  # An agent that is turned off keeps its channel.
  [[ ! -v guest[agent] ]] || guest[agent-channel]=yes
  [[ ! -v guest[qemu-ga] ]] || guest[qemu-ga-channel]=yes
  [[ ! -v guest[no-agent] ]] || unset 'guest[agent]'
  [[ ! -v guest[no-qemu-ga] ]] || unset 'guest[qemu-ga]'
  [[ ! -v guest[vsock] ]] || guest_modules+=(vmw_vsock_virtio_transport)
  [[ ! -v guest[net] ]] || guest_modules+=(virtio_net)
  [[ ${guest[balloon]} == none ]] || guest_modules+=(virtio_balloon)
}

guest_command_line() {
  echo "$QUICK_BOOT noreplace-smp ${guest[debian]:+root=LABEL=root rw net.ifnames=0 }${guest[append]}"
}

guest_network_script() {
  [[ ! -v guest[net] ]] ||
    echo "ip address add ${guest[subnet]}.2/24 dev eth0 && ip link set eth0 up"
}

# Prints the part of the guest's start-up that depends on its options.
guest_start_script() {
  guest_network_script
  [[ ! -v guest[debian-disk] ]] || debian_disk_script
  [[ ! -v guest[qemu-ga] ]] || echo 'qemu-ga &'
  [[ ! -v guest[agent] ]] || echo 'kvmprof-agent &'
}

# Installed, this package would start a service on a machine that is itself a guest.
qemu_ga_files() {
  cached qemu-ga unpack_packages bookworm qemu-guest-agent
}

# build_guest_image FOLDER: writes vmlinuz and initrd.cpio there, with the programs as now built.
build_guest_image() {
  local folder=$1 root=$1/initrd agent=$BUILD_DIR/guest-agent/kvmprof-agent kernel qemu_ga programs
  kernel=$(guest_kernel "${guest[kernel]}")
  mapfile -t programs < <(find "$BUILD_DIR/tests/vm/workloads" -maxdepth 1 -type f -executable)
  [[ ! -x $agent && ! -v guest[agent] ]] || programs+=("$agent")
  if [[ -v guest[qemu-ga] ]]; then
    qemu_ga=$(qemu_ga_files)
    programs+=("$qemu_ga/usr/sbin/qemu-ga")
  fi

  initramfs_begin "$root" "$LAB_SOURCE/guest/init"
  initramfs_add_modules "$root" "$kernel" "${guest_modules[@]}" dummy ext4 loop
  initramfs_add_programs "$root" "${programs[@]}" "${guest_programs[@]}"
  echo "${guest_modules[*]}" >"$root/etc/modules"
  guest_start_script >"$root/etc/start"
  initramfs_finish "$root"
  cp "$kernel/vmlinuz" "$folder"
}
