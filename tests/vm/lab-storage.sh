# shellcheck shell=bash disable=SC2154,SC2016
# The block layer's faults, each on a disk that has it; and the same loads on a disk that is well set.

prepare() {
  fetch_lab
}

readonly SMALL_READS='read depth=8' SMALL_WRITES='write depth=8' SECTOR_WRITES='write size=512'
readonly LARGE_WRITES='write size=1048576 depth=4' DISCARDS='write size=262144 discarded=1'
readonly LARGE_ZEROS='write size=1048576 depth=8 byte=0' WHOLE='span=17179869184'

use_storage_guest() {
  use_guest --domain-xml '<iothreadids><iothread id="1"/><iothread id="2"/></iothreadids>'
}

# record_load LOAD...: on vdb.
record_load() {
  # shellcheck disable=SC2048,SC2086
  load_disk /dev/vdb $*
  record_for 5
}

test_qcow2_cache_misses() {
  use_storage_guest
  make_images 'qemu-img create -f qcow2 -o preallocation=metadata big 16G'
  plug_image vdb big qcow2 '' "<metadata_cache><max_size unit='KiB'>128</max_size></metadata_cache>"
  record_load "$SMALL_READS" "$WHOLE"
  conclude cache_misses
}

test_qcow2_allocation() {
  use_storage_guest
  make_images 'qemu-img create -f qcow2 new 16G'
  plug_image vdb new qcow2 "cache='none' io='native' iothread='1'"
  record_load "$SMALL_WRITES" "$WHOLE"
  conclude allocation
}

test_copying_from_a_backing_file() {
  use_storage_guest
  make_images 'qemu-img create -f qcow2 -o preallocation=metadata base 16G
    qemu-img create -f qcow2 -F qcow2 -b "$PWD/base" overlay'
  plug_image vdb overlay qcow2
  record_load "$SMALL_WRITES" "$WHOLE"
  assert_first_finding qcow2-allocation 'copying clusters from its backing file.*extended_l2'
  assert_io_share '\[process: disk-load\]|\[image metadata\]' 95
}

test_misaligned_io() {
  local device
  use_storage_guest
  make_images 'fallocate -l 64M blocks; modprobe loop'
  device=$(host losetup --find --show --sector-size 4096 "$SCRATCH/blocks")
  plug_disk vdb block "type='raw' cache='none' io='threads' iothread='1'" "<source dev='$device'/>"
  undo_on_host "losetup -d $device"
  record_load "$SECTOR_WRITES"
  conclude misaligned
}

test_compressed_image() {
  use_storage_guest
  base64 /dev/urandom | head -c 4M >text || true
  qemu-img convert -c -O qcow2 text packed
  make_images "cp $WORK/packed ."
  plug_image vdb packed qcow2
  record_load "$SMALL_READS" span=4194304
  conclude compressed
  # Its iothread is preempted briefly and often, in many coroutines.
  kvmprof report profile --view queue --role iothread --format folded >queue.folded
  assert_at_most "$(awk '{ all += $NF } /not-taken/ { blank += $NF } END { print blank / all }' queue.folded)" 0.15 \
    "the share of its queueing that has no stack"

  # The manual's walk ends with this.
  mv profile before
  host virsh -q blockcopy vm1 vdb "$SCRATCH/unpacked" --format qcow2 --transient-job --wait --pivot
  record_for 5
  assert_json report.json "$NO_BLOCK_FINDING"
  kvmprof diff before profile --disk vdb | tee diff.txt
  assert_matches "$(<diff.txt)" '^For disk vdb, after was better'
}

test_disk_encryption() {
  local uuid=0a81f5b2-8403-7b23-c8d6-21ccc2f80d6f
  use_storage_guest
  # On this machine, its calibration of the key's derivation takes a moment instead of minutes.
  qemu-img create -q -f luks --object secret,id=key,data=x -o key-secret=key,iter-time=1 luks 64M
  echo "<secret ephemeral='yes'><uuid>$uuid</uuid></secret>" >secret.xml
  make_images "cp $WORK/luks .; virsh secret-define $WORK/secret.xml; virsh secret-set-value $uuid --base64 eA=="
  plug_disk vdb file "type='raw' cache='none' io='threads' iothread='1'" "<source file='$SCRATCH/luks'>
    <encryption format='luks'><secret type='passphrase' uuid='$uuid'/></encryption></source>"
  record_load "$LARGE_WRITES"
  conclude encrypted
}

# Before ext4 punches a hole, it writes what the page cache holds of that range.
test_slow_discard() {
  use_storage_guest
  make_images 'truncate -s 64M sparse'
  plug_image vdb sparse raw "cache='writeback' io='threads' iothread='1' discard='unmap'"
  record_load "$DISCARDS"
  conclude slow_discard
}

test_long_backing_chain() {
  use_storage_guest
  qemu-img create -q -f qcow2 -o preallocation=metadata layer0 64M
  for layer in {1..24}; do
    qemu-img create -q -f qcow2 -F qcow2 -b "layer$((layer - 1))" "layer$layer"
  done
  qemu-io -c 'write 0 16M' layer12 >/dev/null
  make_images "cp $WORK/layer* ."
  plug_image vdb layer24 qcow2
  record_load "$SMALL_READS"
  conclude long_chain

  host "$(jq -r '.findings[0].remedy' report.json | grep -o 'virsh blockpull .* --wait')"
  record_for 4
  assert_json report.json "$NO_BLOCK_FINDING"
}

test_iothread_bound() {
  local disk
  use_storage_guest
  make_images 'truncate -s 64M vdb vdc'
  for disk in vdb vdc; do
    plug_image "$disk" "$disk" raw "cache='none' io='threads' iothread='1' discard='unmap' detect_zeroes='unmap'"
  done
  # shellcheck disable=SC2086
  load_disk /dev/vdc $LARGE_ZEROS
  record_load "$LARGE_ZEROS"
  conclude iothread_bound
}

# The thread that may poll for a second never sleeps, though it has no more work than before.
test_polling_is_not_work() {
  use_storage_guest
  make_images 'fallocate -l 64M raw'
  plug_image vdb raw raw "cache='none' io='threads' iothread='2'"
  undo_on_host 'virsh iothreadset vm1 2 --poll-max-ns 32768 --live'
  host virsh -q iothreadset vm1 2 --poll-max-ns 0 --live
  record_load read
  assert_json report.json '.budget[] | select(.name == "IO iothread2") | .polling_ns < 0.1 * .running_ns'
  host virsh -q iothreadset vm1 2 --poll-max-ns 1000000000 --live
  record_for 5
  conclude polling
}

test_well_set_disk_gets_none() {
  local load from
  use_storage_guest
  make_images 'qemu-img create -f qcow2 -o preallocation=full whole 64M'
  plug_image vdb whole qcow2
  start_recording
  for load in "$SMALL_READS" "$SMALL_WRITES" "$LARGE_WRITES" "$DISCARDS" "$LARGE_ZEROS" "$SECTOR_WRITES"; do
    # shellcheck disable=SC2086
    load_disk /dev/vdb $load >/dev/null
    from=$(kvmprof report profile --format json | jq '.duration_ns / 1e9 + 1 | floor')
    await_recording profile_has ".duration_ns > ($from + 5) * 1e9"
    guest killall disk-load
    echo "$from,$((from + 4))" >>ranges
  done
  finish_recording
  while read -r range; do
    kvmprof report profile --time "$range" --format json >range.json
    jq -c '[.findings[].summary]' range.json
    assert_json range.json "$NO_BLOCK_FINDING and (.disks[1] | .read.guest.count + .write.guest.count > 20)"
  done <ranges
}

test_write_through_is_named() {
  use_storage_guest
  make_images 'fallocate -l 64M raw'
  plug_image vdb raw raw "cache='writethrough' io='threads' iothread='1'"
  record_load write
  assert_first_finding flush-heavy 'cache=writethrough'
}

test_slow_network_storage() {
  use_storage_guest
  plug_nbd vdb '--image-opts driver=null-co,size=64M,latency-ns=20000000'
  record_load read
  conclude slow_network
}

test_flushes_on_network_storage() {
  use_storage_guest
  make_images 'fallocate -l 64M served'
  plug_nbd vdb '--format raw --cache writeback served'
  undo_on_host 'sleep 1; rmdir /sys/fs/cgroup/server'
  host "mkdir /sys/fs/cgroup/server && cd /sys/fs/cgroup/server && cat $SCRATCH/vdb.pid >cgroup.procs &&
    echo \$(stat -c %Hd:%Ld $SCRATCH) wiops=20 >io.max"
  record_load write cached=1
  assert_first_finding flush-heavy 'for disk-load'
}

test_limit_on_network_storage() {
  use_storage_guest
  plug_nbd vdb '--image-opts driver=null-co,size=64M'
  host virsh -q blkdeviotune vm1 vdb --live --read-iops-sec 20
  record_load "$SMALL_READS"
  kvmprof report profile --time 1,5 --format json >report.json
  assert_first_finding disk-throttled 'read_iops_sec=20'
}

# With no Linux in the guest either, only the host's side is timed.
test_limit_is_found_without_libvirt() {
  local qemu
  use_host
  write_reading_disk reading
  make_images "cp $WORK/reading .
    qemu-system-x86_64 -accel kvm -nodefaults -display none -m 16 -daemonize -pidfile qemu.pid \
      -name limit,debug-threads=on -drive file=reading,format=raw,if=virtio,throttling.iops-total=10"
  qemu=$(host cat "$SCRATCH/qemu.pid")
  undo_on_host "kill $qemu"
  sleep 10
  assert_status 0 host kvmprof record --pid "$qemu" --duration 6 -o profile
  read_profile
  assert_first_finding disk-throttled 'Raise or remove throttling.iops-total'
}

test_diff_picks_the_winner() {
  use_storage_guest
  make_images 'fallocate -l 64M raw'
  plug_image vdb raw raw
  host virsh -q blkdeviotune vm1 vdb --live --total-iops-sec 20
  record_load write
  mv profile before
  host virsh -q blkdeviotune vm1 vdb --live --total-iops-sec 60
  record_for 5
  kvmprof diff before profile --disk vdb | tee diff.txt
  assert_matches "$(head -n 5 diff.txt)" '^better .* Disk vdb: time for each request'
  assert_matches "$(grep -A1 '^Settings that differ' diff.txt)" 'vdb limits: total_iops_sec=20 -> total_iops_sec=60'
  assert_matches "$(<diff.txt)" '^For disk vdb, after was better: (2\.[7-9]|3\.[0-3]) times the throughput'
}
