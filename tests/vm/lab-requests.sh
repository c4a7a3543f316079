# shellcheck shell=bash disable=SC2154,SC2016
# The guest's own requests, on each kind of device and storage, against what the guest counts and times.

prepare() {
  fetch_lab
  guest_kernel 5.10
  guest_kernel 7.3
}

readonly DIRECT="cache='none' io='threads' discard='unmap'"

# make_each_kind DEVICE: zero writes are sampled, so they come slowly enough for each to be seen.
make_each_kind() {
  guest "set -e; disk-load $1 read count=200; disk-load $1 write size=16384 count=100 depth=4
    disk-load $1 write cached=1 count=10; disk-load $1 discard size=65536 count=15
    for i in 1 2 3 4 5 6 7; do sleep 0.3; disk-load $1 zero size=131072 count=1; done" >/dev/null
}

# record_each_kind GUEST-NAME [RECORDER...]: sets $counted to the gain of the guest's own counters.
record_each_kind() {
  counted=$(disk_statistics "$1")
  if (($# > 1)); then launch_recorder "${@:2}" -o profile --journal journal; else start_recording; fi
  await_recording profile_has '.duration_ns > 1e9'
  make_each_kind "/dev/$1"
  finish_recording
  counted=$(gain "$counted" "$(disk_statistics "$1")")
  jq -n "$counted" >truth.json
  kvmprof report profile --view io | sed '/^Heaviest stacks/,$d'
}

test_counts_agree_with_the_guest() {
  use_guest --disk-driver "$DIRECT"
  record_each_kind vda
  conclude guest_counts "$counted"
}

test_without_libvirt() {
  use_guest --disk-driver "$DIRECT"
  record_each_kind vda host kvmprof record --pid "$(domain_pid)" --connect test:///default
  assert_json report.json '.facts["target.libvirt"] == null and .facts["disk.0.cache"] == "none"'
  assert_counts_agree '.disks[0]'
}

# assert_latencies_agree DISK-LOAD-ARGUMENT...: of reads, at a depth or one by one.
assert_latencies_agree() {
  start_recording
  await_recording profile_has '.duration_ns > 1e9'
  guest disk-load "$@" | tee truth.json
  finish_recording
  assert_agrees '.disks[-1].read.guest.time_ns' "$(jq .time_ns truth.json)" 15 "the requests' time"
  assert_agrees '.disks[-1].read.guest.p50_ns' "$(jq .p50_ns truth.json)" 15 'the median'
  assert_agrees '.disks[-1].read.guest.p90_ns' "$(jq .p90_ns truth.json)" 15 'the 90th percentile'
}

test_latencies_on_network_storage() {
  use_guest --disk-driver "$DIRECT"
  plug_nbd vdb '--image-opts driver=null-co,size=64M,latency-ns=28000000'
  assert_latencies_agree /dev/vdb read depth=4 count=600
  assert_json report.json '.disks[1] | .read.guest.count == 600 and .read.host == null and
    .stacks_timed_by == "guest" and .split.storage_ns > 600 * 26e6'
}

test_request_in_flight_has_its_age() {
  use_guest --disk-driver "$DIRECT"
  plug_nbd vdb '--image-opts driver=null-co,size=64M'
  host "kill -STOP \$(cat $SCRATCH/vdb.pid)"
  load_disk /dev/vdb read count=1
  sleep 3
  record_for 4
  host "kill -CONT \$(cat $SCRATCH/vdb.pid)"
  conclude hung_request
}

test_disk_that_is_plugged_in_is_followed() {
  use_guest --disk-driver "$DIRECT"
  make_images 'truncate -s 64M later'
  start_recording
  plug_image vdb later raw
  await_recording profile_has '.facts["disk.1.guest"] == "counted" and .facts["disk.1.timed"] == "yes"'
  guest disk-load /dev/vdb write count=100
  finish_recording
  assert_json report.json '.gaps == [] and (.disks[1] | .name == "vdb" and .write.guest.count == 100 and
    .write.host.count == 100 and .read.guest.count + $lost == $reads)' --argjson lost "$(jq .lost.io report.json)" \
    --argjson reads "$(disk_statistics vdb | jq .read)"
  assert_io_share '\[process: disk-load\];.*\[disk: vdb\]' 90
}

test_volume_is_one_disk() {
  use_guest --disk-driver "$DIRECT"
  make_images 'truncate -s 64M volume'
  undo_on_host 'virsh pool-destroy scratch'
  host virsh -q pool-create-as scratch dir --target "$SCRATCH"
  plug_disk vdb volume "type='raw' cache='none'" "<source pool='scratch' volume='volume'/>"
  load_disk /dev/vdb write
  record_for 3
  assert_json report.json '[.disks[].name] == ["vda", "vdb"] and .gaps == [] and
    (.disks[1].write | .host.count > 0 and .guest.count > 0) and .facts["disk.1.cache"] == "none"'
}

test_io_uring_retries_count_once() {
  local device
  use_guest --disk-driver "$DIRECT"
  make_images 'fallocate -l 64M blocks; modprobe loop'
  device=$(host losetup --find --show "$SCRATCH/blocks")
  plug_disk vdb block "type='raw' cache='writeback' io='io_uring' discard='unmap'" "<source dev='$device'/>"
  undo_on_host "losetup -d $device"
  start_recording
  guest 'disk-load /dev/vdb write count=100; disk-load /dev/vdb discard size=65536 count=9'
  finish_recording
  assert_json report.json '.disks[1] | .write.host.count == 100 and .write.host.bytes == 409600 and
    .discard.host.count == 9 and .discard.host.bytes == 9 * 65536'
}

test_guest_that_keeps_no_statistics_has_a_gap() {
  use_guest --disk-driver "$DIRECT"
  spoil_guest
  guest 'echo 0 >/sys/block/vda/queue/iostats'
  load_disk /dev/vda read
  record_for 3
  assert_json report.json '(.disks[0].read | .guest == null and .host.count > 0) and [.gaps[].id] == ["io-guest"]'
}

test_scsi_and_a_passed_through_lun() {
  local lun
  use_guest --module virtio_scsi --module sd_mod --device-xml "<controller type='scsi' model='virtio-scsi'/>"
  spoil_guest
  make_images 'truncate -s 64M first second; modprobe sd_mod; modprobe scsi_debug dev_size_mb=64'
  lun=/dev/$(host 'until ls /sys/bus/pseudo/drivers/scsi_debug/adapter0/host*/target*/*/block; do sleep 0.2; done' 2>/dev/null)
  for disk in first:sda second:sdb; do
    echo "<disk type='file'><driver name='qemu' type='raw' $DIRECT/><source file='$SCRATCH/${disk%:*}'/>
      <target dev='${disk#*:}' bus='scsi'/></disk>" >disk.xml
    host virsh -q attach-device vm1 disk.xml --live
    assert_eventually guest test -b "/dev/${disk#*:}"
  done
  host virsh -q attach-disk vm1 "$lun" sdc --type lun --live
  assert_eventually guest test -b /dev/sdc

  record_each_kind sdb
  assert_counts_agree '.disks[] | select(.name == "sdb")'
  assert_json report.json '.disks[] | select(.name == "sda").read.guest.count == 0'
  load_disk /dev/sdc read
  record_for 3
  assert_json report.json '(.gaps | map(.id) == ["io-bypass"] and (.[0].summary | contains("sdc"))) and
    (.disks[] | select(.name == "sdc").read | .host == null and .guest.count > 0)'
}

test_vhost_user_has_a_gap() {
  use_guest --domain-xml "<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>"
  spoil_guest
  make_images "qemu-storage-daemon --daemonize --pidfile daemon.pid --blockdev null-co,node-name=null \
    --export vhost-user-blk,id=null,node-name=null,addr.type=unix,addr.path=$SCRATCH/socket; chmod 777 socket"
  plug_disk vdb vhostuser "type='raw'" "<source type='unix' path='$SCRATCH/socket'/>"
  undo_on_host "kill $(host cat "$SCRATCH/daemon.pid")"
  load_disk /dev/vdb read
  record_for 3
  assert_json report.json '[.gaps[].id] == ["io-bypass"] and
    (.disks[1].read | .host == null and .guest.count > 0 and .guest.p50_ns == null)'
}

# A guest has a queue for each CPU that it may ever have.
test_eight_disks_of_64_queues() {
  local disk
  use_guest --max-vcpus 64 --memory 1024 --disk-driver "$DIRECT queues='64'"
  spoil_guest
  make_images 'truncate -s 64M vdb vdc vdd vde vdf vdg; qemu-img create -f qcow2 -o preallocation=metadata vdh 64M'
  for disk in vd{b..g}; do
    plug_image "$disk" "$disk" raw "cache='none' queues='64'"
  done
  plug_image vdh vdh qcow2 "cache='none' queues='64'"
  assert_equal "$(guest 'ls -d /sys/block/vd*/mq/* | wc -l')" 512 "the number of queues"
  load_disk /dev/vdh write size=1048576 depth=8
  record_for 5
  assert_json report.json '.gaps == [] and (.disks | length == 8 and .[7].write.guest.p50_ns > 0)'
  assert_io_share '\[process: disk-load\];.*\[disk: vdh\]' 95
}

check_guest_kernel() {
  use_guest --kernel "$1" --disk-driver "$DIRECT"
  record_each_kind vda
  assert_counts_agree '.disks[0]'
  assert_json report.json '.gaps == []'
  assert_io_share '\[process: disk-load\]' 95
}

test_linux_5_10_guest() {
  check_guest_kernel 5.10
}

test_linux_7_3_guest() {
  check_guest_kernel 7.3
}
