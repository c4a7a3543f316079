# shellcheck shell=bash disable=SC2154 # parse_guest_options fills `guest`.
# Turns a guest's options into libvirt's XML.

# --cpu is a list such as "-la57,+pcid", of changes to the host's own CPU.
cpu_xml() {
  local feature
  echo "<cpu mode='host-passthrough'>"
  for feature in ${guest[cpu]//,/ }; do
    case $feature in
      -*) echo "<feature policy='disable' name='${feature#-}'/>" ;;
      *) echo "<feature policy='require' name='${feature#+}'/>" ;;
    esac
  done
  echo "${guest[cpu-xml]}</cpu>"
}

channels_xml() {
  local home=$1 line
  [[ ! -v guest[agent-channel] ]] ||
    echo "<channel type='unix'><target type='virtio' name='org.kvmprof.agent.0'/></channel>"
  [[ ! -v guest[qemu-ga-channel] ]] ||
    echo "<channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>"
  for ((line = 0; line < GUEST_LINES; line++)); do
    echo "<channel type='pipe'><source path='$home/lines/$line'/>" \
      "<target type='virtio' name='lab.$line'/></channel>"
  done
}

network_xml() {
  [[ ! -v guest[vsock] ]] || echo "<vsock model='virtio'><cid auto='yes'/></vsock>"
  [[ ! -v guest[net] ]] || cat <<XML
<interface type='ethernet'>
  <source><ip address='${guest[subnet]}.1' prefix='24'/></source>
  <model type='virtio'/>
  <driver name='vhost'/>
  <rom enabled='no'/>
</interface>
XML
}

# root_disk_xml HOME IOTHREAD: the small guest has none.
root_disk_xml() {
  [[ ! -v guest[debian] ]] || cat <<XML
<controller type='scsi' model='virtio-scsi'><driver $2/></controller>
<disk type='file' device='disk'>
  <driver name='qemu' type='qcow2' cache='none' io='threads'/>
  <source file='$1/root.qcow2'/>
  <target dev='sda' bus='scsi'/>
</disk>
XML
}

# debian_disk_xml HOME IOTHREAD
debian_disk_xml() {
  [[ ! -v guest[debian-disk] ]] || cat <<XML
<disk type='file' device='disk'>
  <driver name='qemu' type='qcow2' $2/>
  <source file='$1/root.qcow2'/>
  <target dev='vdb' bus='virtio'/>
</disk>
XML
}

# domain_xml NAME HOME: HOME is the folder on the host that holds the domain's files.
# The UUID follows from the name, because a saved guest resumes only under its own.
# qboot stands in for SeaBIOS, whose many exits would double the time before the kernel starts.
domain_xml() {
  local name=$1 home=$2 iothreads='<iothreads>1</iothreads>' iothread="iothread='1'"
  [[ ! -v guest[no-iothread] ]] || iothreads='' iothread=''
  cat <<XML
<domain type='kvm'>
  <name>$name</name>
  <uuid>$(md5sum <<<"$name" | cut -c-32)</uuid>
  <memory unit='MiB'>${guest[memory]}</memory>
  <vcpu current='${guest[vcpus]}'>${guest[max-vcpus]:-${guest[vcpus]}}</vcpu>
  $iothreads
  <os>
    <type arch='x86_64' machine='${guest[machine]}'>hvm</type>
    <loader type='rom'>$home/qboot.rom</loader>
    <kernel>$home/vmlinuz</kernel>
    <initrd>$home/initrd.cpio</initrd>
    <cmdline>$(guest_command_line)</cmdline>${guest[os-xml]}
  </os>
  <features><acpi/></features>
  $(cpu_xml)
  ${guest[domain-xml]}
  <devices>
    $(root_disk_xml "$home" "$iothread")
    <disk type='file' device='disk'>
      <driver name='qemu' type='${guest[disk-format]}' ${guest[disk-driver]} $iothread/>
      <source file='$home/disk.${guest[disk-format]}'/>
      <target dev='vda' bus='virtio'/>
      ${guest[disk-xml]}
    </disk>$(debian_disk_xml "$home" "$iothread")
    <serial type='file'><source path='$home/console.log'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='${guest[balloon]}'/>
    $(channels_xml "$home")
    $(network_xml)
    ${guest[device-xml]}
  </devices>
</domain>
XML
}
