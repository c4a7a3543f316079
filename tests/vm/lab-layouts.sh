# shellcheck shell=bash disable=SC2154,SC2016
# That I/O is linked to the task that asked for it, whatever lies between the two.

prepare() {
  fetch_lab
  guest_kernel 7.3
  install_packages layouts
}

readonly BTRFS_GUEST=(--vcpus 2 --module btrfs --program /usr/sbin/mkfs.btrfs
  --disk-driver "cache='none' io='threads'")

use_layouts_guest() {
  use_guest "${BTRFS_GUEST[@]}" --module xfs --module dm-mod --module crc32c_generic \
    --program /usr/sbin/lvm --program /usr/sbin/mkfs.xfs --program /usr/sbin/mke2fs
}

# Only one process reads, and only the other writes. A journal's thread writes too, for that one.
readonly BY_DIRECTION='if .op == "read" then "reader" elif (.process | test("^(jbd2/|btrfs-transacti|\\(fs metadata)")) then .process else "writer" end'

# check_file_system DEVICE MKFS-COMMAND: through the page cache, with readahead and fdatasync().
check_file_system() {
  guest "set -e; $2 $1; mkdir -p /mnt; mount -o noatime $1 /mnt
    dd if=/dev/zero of=/mnt/read bs=1M count=16 conv=fsync; touch /mnt/written" >/dev/null 2>&1
  load_disk /mnt/read read cached=1 span=16777216 size=16384 name=reader
  load_disk /mnt/written write cached=1 name=writer
  start_recording
  await_recording profile_has '.duration_ns > 6e9 and
    ([.submitters[] | select(.count > 20).process] | contains(["reader", "writer"]))'
  finish_recording
  guest 'killall disk-load; until umount /mnt; do sleep 0.2; done' 2>/dev/null
  assert_requests_are_linked "$BY_DIRECTION"
}

# check_direct_reader FILE FUNCTION [KEY=VALUE]: the limit leaves the reader time to fall asleep, which gives it a stack.
check_direct_reader() {
  host virsh -q blkdeviotune vm1 vdb --live --read-iops-sec 10
  load_disk "$1" read name=reader "${@:3}"
  record_for 3
  assert_io_share "\[process: reader\];${USER_FRAMES}entry_SYSCALL_64.*;$2_" 70
}

readonly EXT4='/bin/mke2fs -q -t ext4 -b 4096 -E lazy_itable_init=0,lazy_journal_init=1,nodiscard' XFS='mkfs.xfs -q -K -s size=4096'

test_ext4() {
  use_layouts_guest
  make_images 'truncate -s 512M raw'
  plug_image vdb raw raw "cache='none' io='native' iothread='1'"
  check_file_system /dev/vdb "$EXT4"
}

test_xfs() {
  use_layouts_guest
  make_images 'truncate -s 512M raw'
  plug_image vdb raw raw
  check_file_system /dev/vdb "$XFS"
}

test_xfs_on_lvm() {
  local lvm="lvm %s --config 'activation/udev_sync=0 activation/udev_rules=0 activation/verify_udev_operations=1'"
  use_layouts_guest
  make_images 'truncate -s 512M raw'
  plug_image vdb raw raw
  # shellcheck disable=SC2059
  guest "mkdir -p /run/lock; $(printf "$lvm" 'vgcreate group /dev/vdb') && $(printf "$lvm" 'lvcreate -Zn -L 400M -n data group')"
  check_file_system /dev/group/data "$XFS"
  conclude lvm

  check_direct_reader /dev/group/data blkdev_read_iter
  # shellcheck disable=SC2059
  guest "killall disk-load; sleep 1; $(printf "$lvm" 'vgchange -an')"
}

test_qcow2_with_a_backing_file() {
  use_layouts_guest
  make_images 'qemu-img create -f qcow2 -o preallocation=metadata base 512M
    qemu-img create -f qcow2 -F qcow2 -b "$PWD/base" overlay'
  plug_image vdb overlay qcow2
  check_file_system /dev/vdb "$EXT4"
}

test_nbd() {
  use_layouts_guest
  make_images 'truncate -s 512M served'
  plug_nbd vdb '--format raw served'
  check_file_system /dev/vdb "$EXT4"
  assert_json report.json 'all(.submitters[]; .guest_time_ns == .time_ns)'
  assert_contains "$(kvmprof report profile --view io | xargs -d '\n')" "so 100% of that is the guest's time"
}

test_two_readers_of_one_device() {
  use_layouts_guest
  load_disk /dev/vda read cached=1 span=16777216 size=16384 name=one
  load_disk /dev/vda read cached=1 span=16777216 size=16384 from=134217728 name=other
  record_for 5
  assert_requests_are_linked 'if .offset < 128 * 1024 * 1024 then "one" else "other" end'
}

test_swapping() {
  use_layouts_guest
  spoil_guest
  make_images 'fallocate -l 512M swap'
  plug_image vdb swap raw
  guest 'mkswap /dev/vdb && swapon /dev/vdb' >/dev/null
  guest --background memory-load 300 >/dev/null
  load_disk /dev/vda read name=reader
  assert_eventually guest 'grep -qE "^pswpin [0-9]{4}" /proc/vmstat'
  start_recording
  await_recording profile_has '.duration_ns > 6e9 and .disks[1].write.host.count > 30'
  finish_recording
  host virsh -q destroy vm1
  assert_requests_are_linked 'if .disk == 0 then "reader" elif .op == "read" or .process != "kswapd0" then "memory-load" else .process end'
}

check_btrfs() {
  spoil_guest
  make_images 'truncate -s 512M raw'
  plug_image vdb raw raw
  check_file_system /dev/vdb 'mkfs.btrfs -q -K'
  assert_io_share "\[process: writer\];.*;write_all_supers_.*;__wait_for_common_.*;fdatasync;" 1
  guest mount -o noatime /dev/vdb /mnt
  check_direct_reader /mnt/read btrfs_file_read_iter span=16777216
}

test_btrfs() {
  use_layouts_guest
  check_btrfs
}

# From Linux 6.3, btrfs sends a direct request's own bio, and not a clone.
test_btrfs_on_linux_7_3() {
  use_guest "${BTRFS_GUEST[@]}" --kernel 7.3
  check_btrfs
}
