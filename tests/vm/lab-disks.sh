# shellcheck shell=bash disable=SC2154,SC2016
# Disk requests, from the guest's process to the host's file system.

prepare() {
  fetch_lab
  guest_kernel 5.10
  guest_kernel 6.12
  host_kernel 6.12
  host_kernel 7.3
}

readonly BY_OP='if .op == "write" then "three" else "one" end'

record() {
  assert_status 0 host kvmprof --domain vm1 --duration 5 -o profile --journal journal
  read_profile
}

# record_pair DISK-PAIR-ARGUMENT...
record_pair() {
  guest --background disk-pair "$@" >/dev/null
  record
  end_background_jobs
}

# assert_pair_is_linked TRUTH DISK-PAIR-ARGUMENT...
assert_pair_is_linked() {
  record_pair "${@:2}"
  assert_requests_are_linked "$1"
}

test_synchronous_pair() {
  use_guest
  record_pair sync /dev/vda
  conclude synchronous_pair
}

# kvmprof's own hook on that function calls it again, through a trampoline.
test_hooked_function_is_in_a_stack_once() {
  local hooked='ext4_file_write_iter_\[k\]' view
  use_guest
  write_to_disk
  start_recording -F 499
  await_recording has_stack ";$hooked;ext4_buffered_write_iter_"
  await_recording has_stack ";$hooked " --view io
  finish_recording
  for view in cpu io; do
    assert_at_least "$(weight "$view.folded" ";(vfs_write|do_iter_readv_writev)_\[k\];${hooked}[; ]")" 1
    assert_equal "$(weight "$view.folded" "$hooked;.*$hooked")" 0 "the $view view's stacks with it twice"
  done
}

test_pair_with_an_inherited_buffer() {
  use_guest
  assert_pair_is_linked "$BY_OFFSET" shared /dev/vda
}

test_asynchronous_pair() {
  use_guest
  assert_pair_is_linked "$BY_OFFSET" aio /dev/vda
  assert_io_share '\[process: (one|three)\];\[inferred link\]' 90
}

test_totals_agree_with_libvirt() {
  use_guest
  record_known_requests
  conclude requests "$counted"
}

test_flushes_and_the_page_cache() {
  use_guest
  start_recording
  guest 'for i in 1 2 3 4 5 6; do dd if=/dev/zero of=/dev/vda count=1 oflag=direct conv=fsync; done
    dd if=/dev/vda of=/dev/null bs=4k skip=999 count=999
    dd if=/dev/zero of=/dev/vda bs=64k count=64' 2>/dev/null
  finish_recording
  assert_at_least "$(weight io.folded "\[process: dd\];.*;blkdev_fsync_.*;$LINK.*;fdatasync;")" 1
  assert_at_least "$(percent io.folded 'process: dd\].*;pread' ';pread')" 90
  assert_at_least "$(weight io.folded 'process: (dd|\(writeback\))\].*;pwrite')" 1
}

test_limit_inside_qemu_shows_only_there() {
  use_guest
  write_to_disk
  host virsh -q blkdeviotune vm1 vda --live --total-iops-sec 5
  record
  host virsh -q blkdeviotune vm1 vda --live --total-iops-sec 0
  assert_json report.json '.facts["disk.0.limits"] == "total_iops_sec=5" and (.disks[0].write |
    .qemu.time_ns / .qemu.count > 5 * .host.time_ns / .host.count)'
}

test_slow_host_disk_is_blocked_time() {
  use_guest --disk-driver "cache='none' io='threads'"
  write_to_disk
  limit_host_writes 5
  record
  limit_host_writes max
  conclude slow_disk
}

test_native_aio_and_linux_6_12_guest() {
  use_guest --kernel 6.12 --disk-driver "cache='none' io='native'"
  guest dd if=/dev/zero of=/dev/vda bs=1M count=8 oflag=direct 2>/dev/null
  record_pair sync /dev/vda
  conclude native_aio
}

test_io_uring() {
  use_guest --disk-driver "cache='none' io='io_uring'"
  guest dd if=/dev/zero of=/dev/vda bs=1M count=8 oflag=direct 2>/dev/null
  assert_pair_is_linked "$BY_OP" aio /dev/vda read
  assert_io_share '\[inferred link\];.*;io_issue_sqe_.*;ext4_file_' 85
}

test_qcow2_and_ext4() {
  use_guest --disk-format qcow2
  spoil_guest
  truncate --size 32M ext4.img
  mkfs.ext4 -q -b 4096 ext4.img
  gzip <ext4.img | guest 'gunzip | dd of=/dev/vda bs=1M conv=fsync && mkdir -p /mnt &&
    mount /dev/vda /mnt && dd if=/dev/zero of=/mnt/file bs=1M count=8 conv=fsync' 2>/dev/null
  guest --background 'while :; do touch /mnt/other; sync /mnt/other; done' >/dev/null
  record
  end_background_jobs
  assert_io_share "\[process: jbd2/vda-8\];.*;jbd2_journal_commit_transaction_.*;$LINK.*;fdatasync;" 20

  # The journal's own requests are neither process's.
  guest 'umount /mnt && mount -o noatime,lazytime,commit=999 /dev/vda /mnt'
  assert_pair_is_linked "$BY_OP" sync /mnt/file read
  assert_io_share "$GUEST_WRITE.*;ext4_file_write_iter_\[g\];.*;$LINK" 40
  assert_pair_is_linked "$BY_OP" aio /mnt/file read
}

test_linux_5_10_guest() {
  use_guest --kernel 5.10
  assert_pair_is_linked "$BY_OFFSET" shared /dev/vda
}

check_host_kernel() {
  use_host --kernel "$1"
  use_guest --disk-driver "cache='none' io='io_uring'"
  assert_pair_is_linked "$BY_OFFSET" sync /dev/vda
  assert_json report.json '.gaps == [] and (.exits | length > 0) and
    .stacks.guest.complete > 0.9 * .stacks.guest.total'
  assert_json report.json '.budget[] | select(.role == "vcpu") | .unaccounted_ns <= 0.02 * .wall_ns'
}

test_linux_6_12_host() {
  check_host_kernel 6.12
}

test_linux_7_3_host() {
  check_host_kernel 7.3
}
