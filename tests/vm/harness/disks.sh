# shellcheck shell=bash disable=SC2016
# Loads and limits on vm1's disk, and what libvirt counts of it.

# write_to_disk [DD-OPERAND...]
# shellcheck disable=SC2120
write_to_disk() {
  guest --background \
    "while :; do dd if=/dev/zero of=/dev/vda bs=64k count=1024 oflag=direct $*; done" >/dev/null
}

# limit_host_writes N: a second, for the cgroup of vm1; or max.
limit_host_writes() {
  host "image=\$(virsh -q domblklist vm1 | awk '{ print \$2 }')
    echo \$(stat -c %Hd:%Ld \$image) wiops=$1 >\$(echo /sys/fs/cgroup/machine/*vm1*)/io.max"
}

# block_statistics [DISK]: prints libvirt's counters as JSON.
# shellcheck disable=SC2120
block_statistics() {
  host virsh -q domblkstat vm1 "${1:-vda}" | jq -Rn '[inputs / " " | select(length > 2) |
    { (.[1]): (.[2] | tonumber) }] | add'
}

# Returns once `profile` has them.
make_known_requests() {
  guest 'dd if=/dev/zero of=/dev/vda bs=64k count=200 oflag=direct conv=fsync
    dd if=/dev/vda of=/dev/null bs=4k count=300 iflag=direct' 2>/dev/null
  await_recording profile_has '.disks[0].read.host.count >= 300'
}

# Sets $counted to what libvirt has counted meanwhile. The disk must be idle.
record_known_requests() {
  counted=$(block_statistics)
  start_recording
  make_known_requests
  finish_recording
  counted=$(gain "$counted" "$(block_statistics)")
}

# The images of these disks, and the sockets of their servers, are removed with the test.
readonly SCRATCH=/var/lib/libvirt/images/scratch

# make_images SCRIPT: runs it on the host, in $SCRATCH.
make_images() {
  undo_on_host "rm -rf $SCRATCH/*"
  host "set -e; mkdir -p -m 777 $SCRATCH; cd $SCRATCH; $1" >/dev/null
}

# plug_disk NAME TYPE DRIVER-ATTRIBUTES SOURCE-XML [XML-IN-DRIVER]: on virtio, until the test ends.
plug_disk() {
  echo "<disk type='$2' device='disk'><driver name='qemu' $3>${5:-}</driver>$4
    <target dev='$1' bus='virtio'/></disk>" >"$1.xml"
  undo_on_host "virsh detach-disk vm1 $1 --live; while virsh domblklist vm1 | grep -q $1; do sleep 0.2; done"
  host virsh -q attach-device vm1 "$1.xml" --live
  assert_eventually guest test -b "/dev/$1"
}

# plug_image NAME FILE FORMAT [DRIVER-ATTRIBUTES] [XML-IN-DRIVER]: well set, unless those say otherwise.
plug_image() {
  plug_disk "$1" file "type='$3' ${4:-cache='none' io='threads' iothread='1'}" \
    "<source file='$SCRATCH/$2'/>" "${5:-}"
}

# plug_nbd NAME QEMU-NBD-ARGUMENTS
plug_nbd() {
  make_images "qemu-nbd --fork --persistent --socket $SCRATCH/$1.socket --pid-file $1.pid $2
    chmod 777 $1.socket"
  plug_disk "$1" network "type='raw' cache='none' iothread='1'" \
    "<source protocol='nbd'><host transport='unix' socket='$SCRATCH/$1.socket'/></source>"
  undo_on_host "kill -9 $(host cat "$SCRATCH/$1.pid")"
}

# write_reading_disk FILE: its boot sector asks the BIOS for itself, again and again.
write_reading_disk() {
  printf '\xfb\x68\x00\x10\x07\xb8\x01\x02\x31\xdb\xb9\x01\x00\x30\xf6\xcd\x13\xeb\xf2' >"$1"
  truncate --size 510 "$1"
  printf '\x55\xaa' >>"$1"
  truncate --size 1M "$1"
}

# load_disk DISK-LOAD-ARGUMENT...: until the test ends.
load_disk() {
  guest --background disk-load "$@" >/dev/null
}

# disk_statistics NAME: prints the guest's own counters as JSON.
disk_statistics() {
  guest grep -w "$1" /proc/diskstats | jq -Rc '[splits(" +") | tonumber? ] |
    { read: .[2], read_bytes: (.[4] * 512), read_ms: .[5], write: .[6], write_bytes: (.[8] * 512),
      write_ms: .[9], discard: .[13], discard_bytes: (.[15] * 512), flush: .[17] }'
}

# record_for SECONDS [OPTION...]
record_for() {
  assert_status 0 host kvmprof record --domain vm1 --duration "$1" -o profile --journal journal "${@:2}"
  read_profile
  kvmprof report profile --view io | sed '/^Heaviest stacks/,$d'
}

# has_written_more DISK COUNT: whether libvirt has counted well over that many writes.
has_written_more() {
  (($(block_statistics "$1" | jq .wr_req) > $2 + 30))
}

# plug_mapped_disk NAME TARGET [ARGUMENT]: vdb, on a device of device-mapper's. libvirt finds the
# device beneath that by a link which udev would have made.
plug_mapped_disk() {
  local device
  make_images "fallocate -l 64M blocks; modprobe -a loop dm_mod"
  device=$(host losetup --find --show "$SCRATCH/blocks")
  host "mkdir -p /dev/block && ln -sf $device /dev/block/\$(stat -c %Hr:%Lr $device) &&
    dmsetup create --noudevsync $1 --table '0 131072 $2 $device 0 ${3:-}' && dmsetup mknodes"
  undo_on_host "dmsetup resume --noudevsync $1"
  plug_disk vdb block "type='raw' cache='none' io='native' iothread='1'" "<source dev='/dev/mapper/$1'/>"
  undo_on_host "dmsetup remove --noudevsync --retry $1; losetup -d $device"
}
