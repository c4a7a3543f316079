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

# Prints libvirt's counters as JSON.
block_statistics() {
  host virsh -q domblkstat vm1 vda | jq -Rn '[inputs / " " | select(length > 2) |
    { (.[1]): (.[2] | tonumber) }] | add'
}

# The disk must be idle.
assert_requests_agree_with_libvirt() {
  block_statistics >before.json
  start_recording
  guest 'dd if=/dev/zero of=/dev/vda bs=64k count=200 oflag=direct conv=fsync
    dd if=/dev/vda of=/dev/null bs=4k count=300 iflag=direct' 2>/dev/null
  await_recording profile_has '.disks[0].read.host.count >= 300'
  finish_recording
  block_statistics >after.json
  assert_json report.json '($b[0] | with_entries(.value -= $a[0][.key])) as $libvirt | .disks[0] |
    [.read, .write, .flush] as $ours |
    [$libvirt | [.rd_req, .rd_bytes], [.wr_req, .wr_bytes], [.flush_operations, 0]] as $theirs |
    $theirs == [[300, 300 * 4096], [200, 200 * 65536], [1, 0]] and
    ($ours | map([.host.count, .host.bytes])) == $theirs and
    ($ours | map([.qemu.count, .qemu.bytes])) == $theirs and
    all($ours[]; .qemu.time_ns > .host.time_ns and .host.p50_ns <= .host.p99_ns)' \
    --slurpfile a before.json --slurpfile b after.json
}
