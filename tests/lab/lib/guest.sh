# shellcheck shell=bash
# The small guest that the labs, the native tests and the demo all boot: its options and its image.

export GUEST_LINES=4 GUEST_BOOT_SECONDS=180

# parse_guest_options OPTION...: fills the table `guest` and the lists guest_modules and
# guest_programs. `lab help` describes the options.
parse_guest_options() {
  declare -gA guest=([kernel]=6.1 [vcpus]=1 [memory]=256 [cpu]='' [append]='' [machine]=pc
    ['disk-format']=raw ['disk-size']=256M ['disk-driver']="cache='writeback' io='threads'"
    ['disk-xml']='' ['device-xml']='' ['cpu-xml']='' ['domain-xml']='' ['max-vcpus']='')
  guest_modules=(virtio_pci virtio_console virtio_blk)
  guest_programs=()
  while (($# > 0)); do
    case $1 in
      --agent | --agent-channel | --qemu-ga | --vsock | --net | --no-iothread | --session)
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
  [[ ! -v guest[vsock] ]] || guest_modules+=(vmw_vsock_virtio_transport)
  [[ ! -v guest[net] ]] || guest_modules+=(virtio_net)
}

guest_command_line() {
  echo "$QUICK_BOOT noreplace-smp ${guest[append]}"
}

# Prints the part of the guest's start-up that depends on its options.
guest_start_script() {
  [[ ! -v guest[net] ]] ||
    echo "ip address add ${guest[subnet]}.2/24 dev eth0 && ip link set eth0 up"
  [[ ! -v guest[qemu-ga] ]] || echo 'qemu-ga &'
  [[ ! -v guest[agent] ]] || echo 'kvmprof-agent &'
}

# build_guest_image FOLDER: writes vmlinuz and initrd.cpio there, with the programs as now built.
build_guest_image() {
  local folder=$1 root=$1/initrd agent=$BUILD_DIR/guest-agent/kvmprof-agent kernel qemu_ga programs
  kernel=$(guest_kernel "${guest[kernel]}")
  mapfile -t programs < <(find "$BUILD_DIR/tests/vm/workloads" -maxdepth 1 -type f -executable)
  [[ ! -x $agent && ! -v guest[agent] ]] || programs+=("$agent")
  if [[ -v guest[qemu-ga] ]]; then
    # Installed, this package would start a service on a machine that is itself a guest.
    qemu_ga=$(cached qemu-ga unpack_packages bookworm qemu-guest-agent)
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
