# shellcheck shell=bash disable=SC2154 # parse_guest_options fills `guest`.
# The guest under a QEMU that is started by hand, on this machine, with no libvirt.

# bare_prepare FOLDER tcg|kvm OPTION...: writes the guest's files to FOLDER, and fills the list
# `qemu_command`. Of the guest's options, those that are libvirt's XML or need root don't apply.
bare_prepare() {
  local folder=$1 accelerator=$2 lines iothread=,iothread=io1 attributes
  shift 2
  parse_guest_options "$@"
  bare_stop "$folder"
  make_lines "$folder/lines" "$GUEST_LINES"
  mapfile -t lines < <(line_options "$folder/lines" "$GUEST_LINES")
  build_guest_image "$folder"
  qemu-img create -q -f "${guest[disk-format]}" "$folder/disk" "${guest[disk-size]}"
  attributes=$(sed "s/'//g; s/\bio=/aio=/; s/ \+/,/g" <<<"${guest[disk-driver]}")
  [[ ! -v guest[no-iothread] ]] || iothread=''

  qemu_command=(qemu-system-x86_64 -nodefaults -no-user-config -display none -pidfile "$folder/pid"
    -accel "$accelerator" -machine "${guest[machine]}" -cpu "max${guest[cpu]:+,${guest[cpu]}}"
    -smp "${guest[vcpus]}" -m "${guest[memory]}"
    -kernel "$folder/vmlinuz" -initrd "$folder/initrd.cpio" -append "$(guest_command_line)"
    -serial "file:$folder/console.log" "${lines[@]}"
    -drive "if=none,id=vda,file=$folder/disk,format=${guest[disk-format]},$attributes"
    -device "virtio-blk-pci,drive=vda$iothread")
  [[ -z $iothread ]] || qemu_command+=(-object 'iothread,id=io1')
  [[ ! -v guest[agent-channel] ]] ||
    qemu_command+=(-chardev "socket,id=agent,path=$folder/agent.sock,server=on,wait=off"
      -device 'virtserialport,chardev=agent,name=org.kvmprof.agent.0')
}

# in_bare_guest FOLDER SECONDS COMMAND: as parse_command takes it.
in_bare_guest() {
  local folder=$1 seconds=$2
  shift 2
  parse_command "$@"
  "$RELAY" call "$folder/lines" "$seconds" "${remote_command[@]}"
}

# bare_start FOLDER: runs `qemu_command`, and returns once the guest is up.
bare_start() {
  "${qemu_command[@]}" -daemonize
  if ! in_bare_guest "$1" "$BOOT_SECONDS" true </dev/null; then
    tail -n 30 "$1/console.log" >&2
    die "the guest did not start"
  fi
}

bare_stop() {
  end_process "$1/pid"
  rm -rf "$1"
}

# save_bare_ram FOLDER FILE: of a guest with under 3 GiB, which then lies in one piece. Prints the
# address of its entry for system calls.
save_bare_ram() {
  local pid start end
  pid=$(<"$1/pid")
  in_bare_guest "$1" 60 grep -m 1 ' entry_SYSCALL_64$' /proc/kallsyms </dev/null | cut -d ' ' -f 1
  while IFS='- ' read -r start end _; do
    ((0x$end - 0x$start != guest[memory] << 20)) || break
  done <<<"$(grep ' rw-p ' "/proc/$pid/maps")"
  kill -STOP "$pid"
  dd if="/proc/$pid/mem" of="$2" bs=1M skip=$((0x$start)) count="${guest[memory]}" iflag=skip_bytes conv=sparse status=none
  kill -CONT "$pid"
}
