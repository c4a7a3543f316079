# shellcheck shell=bash disable=SC2154,SC2016
# Finding a real KVM guest, and recording its host side.

prepare() {
  fetch_lab
}

# record OPTION...: a short look at the host's side alone.
record() {
  assert_status 0 host kvmprof --duration 1 --guest-stacks off --guest-symbols none -o profile "$@"
  read_profile
}

# libvirt's sandbox refuses clone3, and glibc then starts threads with clone.
test_whole_host_stacks_during_disk_writes() {
  use_guest
  write_to_disk
  record_at_least 2000 12 host kvmprof --domain vm1 -F 199
  assert_at_most "$(wc -l <<<"$stdout")" 37 "the summary's lines"
  assert_matches "$(tail -n 4 <<<"$stdout")" '^Whole stacks: '

  assert_json report.json '.facts["recording.scope"] == "cgroup" and all(.lost[]; . == 0)'
  assert_whole_stacks 99 .stacks.host
  kvmprof report profile --format json --role iothread >iothread.json
  assert_json iothread.json '.samples >= 50 and .stacks.complete >= 0.99 * .samples'
  assert_at_least "$(percent cpu.folded \
    '^worker;clone3?;start_thread;.*;pwritev?;.*;ext4_buffered_write_iter_\[k\]' '^worker')" 20
  assert_lacks "$(<cpu.folded)" unknown
  assert_status 1 is_tainted
}

test_domain_by_uuid_id_and_pid() {
  local pid
  use_guest
  pid=$(domain_pid)
  host kvmprof list --format json >list.json
  assert_json list.json '.vms[] | select(.name == "vm1") | .pid == $pid and .kvm and
    .paused == null and ["main", "vcpu", "iothread"] - [.threads[].role] == []' \
    --argjson pid "$pid"

  record --domain "$(jq -r '.vms[] | select(.name == "vm1") | .uuid' list.json)"
  assert_json report.json '.target.name == "vm1" and .target.pid == $pid' --argjson pid "$pid"
  record --domain "$(jq -r '.vms[] | select(.name == "vm1") | .domain_id' list.json)" \
    -c qemu:///system
  assert_json report.json '.target.name == "vm1"'
  record --pid "$pid"
  assert_json report.json '.target.name == "vm1" and .facts["recording.scope"] == "cgroup"'
  assert_status 1 is_tainted
}

test_errors_name_the_next_step() {
  use_guest
  echo "<domain type='kvm'><name>off</name><memory>65536</memory><os><type>hvm</type></os></domain>" \
    >off.xml
  host virsh -q define off.xml
  assert_status 1 host kvmprof --domain vm2
  assert_matches "$stderr" "no domain 'vm2' on qemu:///system; choose one of: .*vm1"
  assert_contains "$stderr" 'off (shut off)'
  assert_status 1 host kvmprof --domain off
  assert_contains "$stderr" "is shut off; start it with 'virsh start off'"
  host virsh -q undefine off

  assert_status 1 host as-user kvmprof --domain vm1 -c qemu:///system -o /tmp/denied
  assert_matches "$stderr" '^kvmprof: No permission .* run kvmprof with sudo$'
  assert_status 1 host test -e /tmp/denied
}

test_paused_vm_is_recorded() {
  use_guest
  host virsh -q suspend vm1
  record --domain vm1
  assert_contains "$stdout" 'The VM was paused: a user suspended it'
  record --pid "$(domain_pid)" --connect test:///default
  assert_contains "$stdout" 'The VM was paused: QEMU had stopped its vCPUs'
  assert_equal "$(host virsh -q domstate vm1)" paused
  host virsh -q resume vm1
}

test_hidden_host_addresses() {
  use_guest
  write_to_disk
  undo_on_host 'echo 0 >/proc/sys/kernel/kptr_restrict'
  host 'cp /proc/kallsyms /tmp/kallsyms; echo 2 >/proc/sys/kernel/kptr_restrict'
  assert_status 0 host kvmprof --domain vm1 --duration 1 -F 499 --guest-stacks off -o profile
  read_profile
  assert_json report.json 'any(.gaps[]; .id == "host-symbols" and (.remedy | contains("kptr_restrict=1")))
    and ([.functions[] | select(.layer == "host-kernel") | .named] | unique == [false])'
  record --domain vm1 -F 499 --kallsyms /tmp/kallsyms
  assert_at_least "$(weight cpu.folded ';do_syscall_64_\[k\];')" 1

  host cat /tmp/kallsyms | shift_kernel_list >stale
  record --domain vm1 -F 499 --kallsyms stale
  assert_kernel_names_are_right
}

# The firmware spins while it looks for something to boot.
test_launch_on_kvm_without_libvirt() {
  use_host
  undo_on_host 'kill "$(cat qemu.pid)"'
  assert_status 0 host kvmprof record --duration 3 -F 499 -o profile -- \
    qemu-system-x86_64 -accel kvm -nodefaults -display none -m 32 -boot reboot-timeout=0 -pidfile qemu.pid
  assert_contains "$stderr" "is left running, as pid $(host cat qemu.pid)"
  read_profile
  assert_json report.json '.facts["recording.scope"] == "cpus" and (.exits | length > 0) and
    any(.gaps[]; .id == "guest-not-linux") and
    any(.threads[]; .role == "vcpu" and .samples > 0)'
  assert_whole_stacks 95 .stacks.host
  assert_at_least "$(weight cpu.folded ';clone3;start_thread;.*;kvm_cpu_exec;')" 1
}

test_vhost_and_io_uring_threads() {
  use_guest --net --disk-driver "cache='writeback' io='io_uring'"
  write_to_disk
  host --background busybox ping -q -A -s 20000 10.0.0.2 >/dev/null
  record_at_least 1000 10 host kvmprof --domain vm1 -F 499 --guest-stacks off --guest-symbols none
  assert_json report.json 'any(.threads[]; .role == "vhost" and .samples > 0) and
    any(.budget[]; .role == "vhost" and .running_ns > 0 and .idle_ns > 0)'
  assert_at_least "$(percent cpu.folded '^vhost-[0-9]+;ret_from_fork[^;]*;' '^vhost')" 95
  assert_at_least "$(weight cpu.folded '^iou-wrk-[0-9]+;ret_from_fork.*;ext4_buffered_write_iter')" 1
  assert_at_least "$(percent io.folded '^iou-wrk-[0-9]+;\[disk: vda\];ret_from_fork.*;ext4_file_write_iter' .)" 80
  assert_json report.json 'all(.lost[]; . == 0)'
}
