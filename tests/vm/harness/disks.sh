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
