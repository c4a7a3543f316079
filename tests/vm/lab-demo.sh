# shellcheck shell=bash
# The examples, and demo.sh by both of its ways.

prepare() {
  fetch_lab
}

test_demo_prints_a_summary_and_leaves_nothing() {
  mkdir tmp
  TMPDIR=$WORK/tmp assert_status 0 "$TOP/examples/demo.sh"
  assert_demo_shows_its_fault /
  assert_equal "$(ls -A tmp)" '' "what is left in TMPDIR"
  assert_status 1 pgrep --full "$WORK/tmp"
}

test_demo_uses_real_kvm_where_there_is_one() {
  use_guest --agent
  LAB_TIMEOUT=600 assert_status 0 \
    host env TMPDIR=/var/lib/libvirt/images "$TOP/examples/demo.sh" --no-build
  assert_contains "$stderr" "this machine's KVM"
  assert_demo_shows_its_fault /
  assert_equal "$(host pgrep qemu-system)" "$(domain_pid)" "the QEMU that is left"
}

test_hot_io_worker() {
  assert_status 0 "$TOP/examples/hot-io-worker.sh" --no-build
  echo "$stdout"
  assert_matches "$stdout" '^worker;.*;pwrite.*;ext4_file_write_iter_\[k\];ext4_buffered_write_iter'
}

test_guest_kernel_hotspot() {
  assert_status 0 "$TOP/examples/guest-kernel-hotspot.sh" --no-build
  assert_matches "$stdout" '^1\. guest-busy: '
  assert_matches "$stdout" '\[process: dd\];.*;vfs_read_\[g\];.*chacha'
}

test_starved_vm() {
  assert_status 0 "$TOP/examples/starved-vm.sh" --no-build
  assert_matches "$stdout" '^1\. cpu-contention: '
  assert_contains "$stdout" sha1sum
}
