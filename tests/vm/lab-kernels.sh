# shellcheck shell=bash
# Whole stacks from the guest kernels other than the usual one.

prepare() {
  fetch_lab_with_all_kernels
}

test_oldest_and_frame_pointer_guests_boot() {
  use_native_guest --kernel 5.10
  assert_matches "$(guest uname -r)" '^5\.10\.'
  use_native_guest --kernel frame-pointer
  assert_status 1 guest grep -q orc_unwind /proc/kallsyms
  assert_status 0 guest test -e /sys/kernel/btf/virtio_blk
}

test_linux_6_12() {
  check_kernel 6.12
}

test_linux_7_3() {
  check_kernel 7.3
}

test_linux_5_10() {
  check_kernel 5.10
}

test_frame_pointers() {
  check_kernel frame-pointer
}
