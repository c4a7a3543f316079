# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# VMs that are started as Proxmox, OpenStack and KubeVirt start theirs.

readonly PVE_HOME=$IMAGES/vm1 PVE_RUN=/var/run/qemu-server PVE_SCOPE=/sys/fs/cgroup/qemu.slice/100.scope
readonly SCSI0='local:100/vm-100-disk-0.qcow2,backup=0,discard=on,iothread=1,size=256M'
readonly LIMITS='iops_wr=20,iops_wr_max=21,mbps_rd=50'

prepare() {
  fetch_lab
}

# Prints QEMU's options for the two disks, one word on each line, as Proxmox 8 spells them.
list_drives() {
  local limits=throttling.bps-read=52428800,throttling.iops-write=20,throttling.iops-write-max=21
  printf '%s\n' \
    -drive "file=$PVE_HOME/vm-100-disk-0.qcow2,if=none,id=drive-scsi0,discard=on,$limits,format=qcow2,cache=none,aio=io_uring,detect-zeroes=unmap" \
    -drive "file=nbd:unix:$PVE_HOME/nbd.socket,if=none,id=drive-scsi1,format=raw,cache=none,aio=io_uring,detect-zeroes=on"
}

# The same for Proxmox 9. Its limits are left out, as they are if they were set after the start.
list_blockdevs() {
  jq -nr --arg home "$PVE_HOME" '{ direct: true, "no-flush": false } as $cache |
    ["scsi0", "qcow2", { driver: "file", filename: "\($home)/vm-100-disk-0.qcow2", aio: "io_uring" }],
    ["scsi1", "raw", { driver: "nbd", server: { type: "unix", path: "\($home)/nbd.socket" } }] |
    "-object", ({ id: "throttle-drive-\(.[0])", limits: {}, "qom-type": "throttle-group" } | tojson),
    "-blockdev", ({ driver: "throttle", "node-name": "drive-\(.[0])", "throttle-group": "throttle-drive-\(.[0])",
      file: { driver: .[1], cache: $cache, file: (.[2] + { cache: $cache }) } } | tojson)'
}

list_scsi_devices() {
  local n
  printf '%s\n' -device pci-bridge,id=pci.3,chassis_nr=3,bus=pci.0,addr=0x5
  for n in 0 1; do
    printf '%s\n' -object "iothread,id=iothread-virtioscsi$n" \
      -device "virtio-scsi-pci,id=virtioscsi$n,bus=pci.3,addr=0x$((n + 1)),iothread=iothread-virtioscsi$n" \
      -device "scsi-hd,bus=virtioscsi$n.0,channel=0,scsi-id=0,lun=$n,drive=drive-scsi$n,id=scsi$n"
  done
}

# start_proxmox_vm DISK-OPTIONS COMMAND: VM 100, with the disks that COMMAND lists. It was started as
# vm100, and has been renamed since. Only Proxmox's own QEMU takes -id, so that is left out.
start_proxmox_vm() {
  local words
  use_host
  lab stop vm1
  guest_folder=$WORK
  spoil_guest
  parse_guest_options --module virtio_scsi --module sd_mod
  build_guest_image "$WORK"
  printf '%s\n' 'cipassword: hunter2' 'name: web1' "scsi0: $1" 'scsi1: nas:vm-100-disk-1,iothread=1,size=64M' \
    'scsihw: virtio-scsi-single' '[before]' 'scsi0: local:100/vm-100-disk-0.qcow2,iops=1' >100.conf
  undo_on_host "kill -9 \$(cat $PVE_RUN/100.pid $PVE_HOME/nbd.pid); until rmdir $PVE_SCOPE; do sleep 1; done
    rm -r /etc/pve $PVE_RUN $PVE_HOME"
  host "set -e; mkdir -p /etc/pve/qemu-server $PVE_RUN $PVE_HOME/lines $PVE_SCOPE
    echo +cpu >$PVE_SCOPE/../cgroup.subtree_control
    cp 100.conf /etc/pve/qemu-server
    mkfifo $(echo "$PVE_RUN"/100.qmp.{in,out} "$PVE_HOME"/lines/{0..3}.{in,out})
    qemu-img create -q -f qcow2 -o preallocation=metadata $PVE_HOME/vm-100-disk-0.qcow2 256M
    qemu-nbd --fork --persistent --socket $PVE_HOME/nbd.socket --pid-file $PVE_HOME/nbd.pid \
      --image-opts driver=null-co,size=64M,read-zeroes=on >/dev/null 2>&1"
  mapfile -t words < <("$2" && list_scsi_devices && line_options "$PVE_HOME/lines" "$GUEST_LINES")
  host sh -c "echo \$\$ >$PVE_SCOPE/cgroup.procs"' && exec "$@"' sh \
    /usr/bin/kvm -name vm100,debug-threads=on -no-shutdown -pidfile "$PVE_RUN/100.pid" -daemonize \
    -chardev "pipe,id=qmp,path=$PVE_RUN/100.qmp" -mon chardev=qmp,mode=control \
    -nodefaults -display none -cpu host -m 256 -bios qboot.rom -serial "file:$PVE_HOME/console.log" \
    -kernel vmlinuz -initrd initrd.cpio -append "$(guest_command_line)" "${words[@]}"
  host "echo '{\"execute\": \"qmp_capabilities\"}' >$PVE_RUN/100.qmp.in"
  await_domain vm1
  assert_eventually guest 'test -b /dev/sda -a -b /dev/sdb'
  target=(--domain 100)
}

# name_in_guest N: prints the guest's name for the disk scsiN.
name_in_guest() {
  guest "ls /sys/bus/scsi/devices/*:0:0:$1/block"
}

# What the commands of Proxmox's findings may change. The order of a disk's options means nothing.
read_settings() {
  host "qm config 100 | tr , '\n' | sort; cat $PVE_SCOPE/cpu.max"
}

# Of the command and its undo, which `diagnose` has run.
assert_other_options_stay() {
  assert_equal "$(jq -r '.facts["disk.0.limits"]' after.json)" mbps_rd=50 "the limits that were left"
  assert_contains "$(host qm config 100)" "scsi0: $SCSI0,mbps_rd=50,"
}

record_server_stall() {
  local server
  server=$(host cat "$PVE_HOME/nbd.pid")
  guest 'killall disk-load'
  write_now_and_then "$(name_in_guest 1)"
  record_stall 3 "kill -STOP $server" "kill -CONT $server"
}

test_proxmox_8() {
  start_proxmox_vm "$SCSI0,$LIMITS" list_drives
  load_disk "/dev/$(name_in_guest 0)" write
  diagnose proxmox_8_limit
  assert_other_options_stay

  # Without the configuration, the command line tells the same.
  host mv /etc/pve/qemu-server/100.conf /etc/pve
  record_briefly profile.bare
  kvmprof report profile.bare --format json >bare.json
  assert_equal "$(jq -c '.findings[0] | [.command, .undo]' bare.json)" "$(jq -c '.findings[0] | [.command, .undo]' report.json)"
  host mv /etc/pve/100.conf /etc/pve/qemu-server

  target=(--domain web1)
  record_server_stall
  conclude proxmox_8_stall "$timed"
}

test_proxmox_9() {
  start_proxmox_vm "$SCSI0" list_blockdevs
  host qm set 100 --scsi0 "$SCSI0,$LIMITS"
  load_disk "/dev/$(name_in_guest 0)" write
  diagnose proxmox_9_limit
  assert_other_options_stay
  record_server_stall
  conclude proxmox_9_stall "$timed"

  assert_contains "$(host kvmprof list)" 'Proxmox VM 100'
  assert_contains "$(host kvmprof top -n 1 --delay 0.2)" '100 (web1) '
  assert_status 1 host kvmprof --domain 101
  assert_contains "$stderr" "No VM '101' runs on this host; choose one of: 100 (web1)"

  # A disk that is plugged in later is on no command line.
  host "truncate -s 8M $PVE_HOME/vm-100-disk-2.raw
    sed -i '1i virtio2: local:100/vm-100-disk-2.raw,iops=900' /etc/pve/qemu-server/100.conf
    echo '{\"execute\": \"blockdev-add\", \"arguments\": {\"node-name\": \"drive-virtio2\", \"driver\": \"file\",
      \"filename\": \"$PVE_HOME/vm-100-disk-2.raw\"}} {\"execute\": \"device_add\", \"arguments\":
      {\"driver\": \"virtio-blk-pci\", \"id\": \"virtio2\", \"drive\": \"drive-virtio2\"}}' >$PVE_RUN/100.qmp.in"
  assert_eventually guest test -b /dev/vda
  host qm set 100 --cpulimit 0.2
  guest --background 'while :; do :; done' >/dev/null
  diagnose proxmox_cpulimit
}

# use_platforms_guest NAME OPTION...: a domain of that name, until the test ends.
use_platforms_guest() {
  DOMAIN=$1
  use_guest "${@:2}"
  spoil_guest
  undo_on_host "virsh destroy $1"
}

# describe_system MANUFACTURER PRODUCT
describe_system() {
  echo "<sysinfo type='smbios'><system><entry name='manufacturer'>$1</entry>
    <entry name='product'>$2</entry></system></sysinfo>"
}

test_openstack() {
  local name='db $(reboot)' uuid
  use_platforms_guest instance-0000002a --no-iothread --os-xml "<smbios mode='sysinfo'/>" \
    --disk-driver "cache='none'" --disk-xml '<iotune><write_iops_sec>20</write_iops_sec></iotune>' \
    --domain-xml "$(describe_system 'OpenStack Foundation' 'OpenStack Nova')<metadata>
      <nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'><nova:name>$name</nova:name>
        <nova:flavor name='m1.small; id'/><nova:owner><nova:user uuid='1'>admin</nova:user>
        <nova:project uuid='2'>shop</nova:project></nova:owner></nova:instance></metadata>"
  uuid=$(host virsh -q domuuid "$DOMAIN")
  load_disk /dev/vda write
  target=(--domain "$name")
  diagnose openstack_limit
  assert_contains "$stdout" "OpenStack server $uuid in project shop"
  assert_contains "$(host kvmprof list)" "$name: pid $(domain_pid), domain"
  assert_contains "$(host kvmprof top -n 1 --delay 0.2)" "shop/$name "

  # libvirt's driver for tests knows none of the host's domains, as if theirs were in a container.
  target=(--domain "$uuid" --connect test:///default)
  record_briefly profile.apart
  kvmprof report profile.apart --format json >apart.json
  assert_equal "$(jq -c '[.target, .findings[0].remedy]' apart.json)" "$(jq -c '[.target, .findings[0].remedy]' report.json)"
  assert_json apart.json '.facts["target.libvirt"] == null'
}

test_kubevirt() {
  local pod=/sys/fs/cgroup/kubepods.partition/pod0a1b.partition
  use_host
  host "mkdir -p $pod && echo '+cpu +cpuset +memory +io' | tee $pod/../cgroup.subtree_control $pod/cgroup.subtree_control"
  use_platforms_guest shop_web1 --no-iothread --os-xml "<smbios mode='sysinfo'/>" \
    --disk-driver "cache='none'" --disk-xml "<alias name='ua-rootdisk'/>" \
    --domain-xml "$(describe_system KubeVirt None)<resource><partition>/kubepods/pod0a1b</partition></resource>"
  undo_on_host "echo max >$pod/cpu.max"
  assert_contains "$(host kvmprof top -n 1 --delay 0.2)" 'shop/web1 '
  assert_contains "$(host kvmprof list)" 'KubeVirt VM in namespace shop'

  # From within the pod, its libvirt is in reach, and knows the disk as vda.
  write_now_and_then
  target=(--domain web1)
  record_briefly profile.within
  kvmprof report profile.within --format json >within.json
  assert_json within.json '.disks[0] | .name == "rootdisk" and .write.qemu.count > 0'

  host "echo 20000 >$pod/cpu.max"
  guest --background 'while :; do :; done' >/dev/null
  target=(--domain shop/web1 --connect test:///default)
  diagnose kubevirt_cpu_limit
}
