# shellcheck shell=bash disable=SC2154,SC2016
# Whole guest-kernel stacks, from a guest that runs nothing of ours.

prepare() {
  fetch_lab
}

readonly MIB=$((1024 * 1024))

test_linux_6_1() {
  check_kernel 6.1
}

# name_own_stacks KALLSYMS STACKS: turns the output of own-stacks into names, from root to leaf.
name_own_stacks() {
  { awk '{ print $1, 0, $3 }' "$1" && tr ' ' '\n' <"$2" | sed -n 's/.$/& 1/p'; } | sort -su -k1,2 |
    awk '$2 == 0 { name = $3 } $2 == 1 { print $1, name }' >names
  awk 'NR == FNR { names[$1] = $2; next }
    { for (i = NF; i > 0; i--) printf "%s%s", names[$i], (i > 1 ? ";" : "\n") }' names "$2"
}

test_stacks_agree_with_the_guests_own() {
  use_closed_guest --kernel 6.1
  guest_kallsyms >kallsyms
  load_kernel zero
  guest 'own-stacks $(pidof zero) 500' >addresses
  name_own_stacks kallsyms addresses | grep -v sysvec >own
  record_stacks 2000
  sed -n 's/[^;]*_\[u\];//g; s/_\[g\]//g; s/.*\[process: zero\];\(.*\) [0-9]*$/\1/p' cpu.folded >ours
  assert_at_least "$(wc -l <own)" 300
  assert_at_least $((100 * $(grep -cxFf ours own) / $(wc -l <own))) 95 \
    "the share of the guest's own samples whose stack kvmprof has too"
}

test_exit_joins_guest_and_host() {
  local host='clone3?;start_thread;.*;kvm_cpu_exec'
  use_closed_guest --kernel 6.1
  load_kernel disk
  guest --background 'while usleep 50000; do echo ........ >/dev/ttyS0; done' >/dev/null
  record_stacks 2000
  assert_stack ";virtio_queue_rq_.*;iowrite16_\[g\];\[exit: NPF\];$host;.*;ioctl;.*_\[k\] "
  assert_stack ";io_serial_(in|out)_\[g\];\[exit: IOIO\];$host;address_space_(rw|read|write)"
}

test_module_and_reboot_during_recording() {
  local in_module='\[process: [^;]*;ret_from_fork[^ ]*;loop_[a-z_]*_\[g\]'
  use_closed_guest --kernel 6.1
  spoil_guest
  load_kernel zero
  start_recording -F 499
  assert_eventually has_stack '\[process: zero\];.*;read_zero_\[g\]'

  guest 'killall zero; modprobe loop; losetup /dev/loop0 /dev/vda'
  guest --background 'while :; do dd if=/dev/zero of=/dev/loop0 count=999 oflag=direct; done' \
    >/dev/null
  assert_eventually has_stack "$in_module"

  end_background_jobs
  lab reboot vm1
  guest --background kernel-load zero reborn >/dev/null
  assert_eventually has_stack "\[process: reborn\];${USER_FRAMES}entry_SYSCALL_64.*;read_zero_\[g\]"
  finish_recording
  assert_json report.json '.facts["guest.reboots"] == "1" and
    any(.functions[]; .module == "loop" and .layer == "guest-kernel" and .named)'
  assert_stacks_start_at_the_kernels_entry reborn
}

test_flat_samples_without_bpf() {
  use_closed_guest --kernel 6.1
  guest_kallsyms >kallsyms
  load_kernel zero
  host 'echo 2 >/proc/sys/kernel/perf_event_paranoid'
  record_at_least 400 2 host setpriv --bounding-set -bpf,-sys_admin \
    kvmprof --domain vm1 -F 499 --guestkallsyms kallsyms
  assert_contains "$stdout" 'Guest samples are flat'
  assert_at_least "$(percent cpu.folded '\[guest\];\[stack cut: [^;]*;[a-z_0-9.]*_\[g\] ' '_\[g\]')" 99
}

# qemu_kib FIELD: of those in /proc/PID/status.
qemu_kib() {
  host awk "/^$1:/ { print \$2 }" "/proc/$(domain_pid)/status"
}

# Reading a hole in a memfd would allocate it. Only that memory is weighed, since khugepaged grows
# QEMU's heap whenever it comes by.
test_two_vcpus_and_sparse_memory() {
  local before
  use_closed_guest --vcpus 2 --memory 1024 \
    --domain-xml "<memoryBacking><source type='memfd'/><access mode='shared'/></memoryBacking>"
  guest --background kernel-load zero left 0 >/dev/null
  guest --background kernel-load user right 1 >/dev/null
  before=$(qemu_kib RssShmem)
  assert_at_least "$before" $((32 * 1024)) "the KiB of the memfd in use"
  assert_at_most "$before" $((512 * 1024)) "the KiB of the memfd in use"
  record_stacks 2000
  assert_at_most $(($(qemu_kib RssShmem) - before)) 2048 "the KiB by which the memfd grew"
  assert_at_least "$(percent cpu.folded '^CPU 0/KVM;\[guest\];\[process: left\]' '^CPU 0/')" 90
  assert_at_least "$(percent cpu.folded '^CPU 1/KVM;\[guest\];\[process: right\]' '^CPU 1/')" 90
  assert_equal "$(weight cpu.folded '^CPU 1/.*process: left|^CPU 0/.*process: right')" 0
  assert_stack '\[process: right\];_start_\[u\];.*;main_\[u\](;[^;]*_\[u\])* '
}

# Two backends, of which the second lies across the hole below 4 GiB.
test_large_resident_guest() {
  use_closed_guest --machine q35 --memory 3072 \
    --cpu-xml "<numa><cell cpus='0' memory='1' unit='GiB'/><cell memory='2' unit='GiB'/></numa>" \
    --domain-xml "<memoryBacking><allocation mode='immediate'/></memoryBacking>"
  assert_at_least "$(qemu_kib VmRSS)" $((3 * MIB))
  assert_contains "$(guest cat /proc/iomem | grep -c '^[0-9a-f]*-[0-9a-f]* : System RAM')" 3
  load_whole_kernel
  record_stacks 2000
  assert_whole_guest_stacks 99
  assert_at_most "$(jq -r '.facts["guest.bytes_read"]' report.json)" $((256 * MIB))
}

test_huge_pages_kpti_and_four_levels() {
  use_host
  lab stop vm1
  host 'echo 128 >/proc/sys/vm/nr_hugepages'
  GUEST_ARGUMENTS=pti=on use_closed_guest --cpu -la57 --domain-xml \
    "<memoryBacking><source type='memfd'/><hugepages><page size='2048'/></hugepages></memoryBacking>"
  spoil_guest
  assert_contains "$(guest dmesg)" 'page tables isolation: enabled'
  assert_lacks "$(guest cat /proc/cpuinfo)" la57
  assert_equal "$(host cat /sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages)" 0
  load_whole_kernel
  record_stacks 2000
  host 'echo 0 >/proc/sys/vm/nr_hugepages'
  assert_whole_guest_stacks 98
}

test_nested_guest() {
  use_closed_guest --module kvm_amd
  guest --background nested-guest >/dev/null
  record_stacks 800
  assert_contains "$stdout" 'the guest was running a nested'
  assert_json report.json '.exits | length > 0'
}
