# shellcheck shell=bash disable=SC2154,SC2016,SC2034
# What physical CPUs and large hosts do: interrupts, KVM's fast paths, NUMA balancing, noisy
# neighbours, idling without exits, and guests without retpolines.

time_limit=1800

prepare() {
  fetch_lab
  host_kernel 6.12
  guest_kernel 6.12
  install_packages intel
}

# Prints the time from each softirq's start to its end, as the host has traced them on the vCPU's thread.
# Ends are traced for a while longer than starts.
sum_traced_softirqs() {
  host cat /sys/kernel/tracing/per_cpu/cpu1/trace |
    sed -nE 's|.*CPU 0/KVM.* ([0-9.]+): softirq_(e[a-z]*):.*|\2 \1|p' |
    awk '$1 == "exit" && began { sum += $2 - began } { began = $1 == "entry" ? $2 : 0 }
      END { printf "%.0f", sum * 1e9 }'
}

# The host steers the receiving half of its own loopback traffic to the vCPU's CPU, as a NIC would.
test_host_interrupts_are_not_the_guests() {
  local steering=/sys/class/net/lo/queues/rx-0/rps_cpus
  local tracing="tee /sys/kernel/tracing/events/irq/softirq_e*/enable >/dev/null"
  use_guest
  load_kernel user
  pin_threads vcpupin 0 1
  undo_on_host "echo 0 >$steering; echo 0 | $tracing"
  host "echo 2 >$steering; echo >/sys/kernel/tracing/trace; echo 16384 >/sys/kernel/tracing/buffer_size_kb"
  launch_recorder host taskset -c 0 kvmprof record --domain vm1 -o profile --journal journal
  host "echo 1 | $tracing; taskset -c 0 timeout 12 $BUILD_DIR/tests/vm/workloads/kernel-load network; echo 0 | $tracing"
  finish_recording
  echo "$stdout"
  conclude host_interrupts "{ softirq_ns: $(sum_traced_softirqs) }"
}

# Halts don't exit, so the vCPU never leaves its CPU. Only the guest's stacks show that it idles.
test_linux_guest_with_cpu_pm() {
  use_host --cpus 1
  use_guest --domain-xml "<commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'>
    <arg value='-overcommit'/><arg value='cpu-pm=on'/></commandline>"
  record_at_least 300 4 host kvmprof --domain vm1
  echo "$stdout"
  assert_json report.json '.facts["vm.cpu-pm"] == "on" and all(.exits[]; .reason != "HLT") and
    all(.findings[]; .id != "guest-busy")'
  assert_json report.json "$VCPU_BUDGET | .idle_ns == 0 and .guest_ns > 0.5 * .running_ns"
  assert_json report.json '.layers.idle > 5 * .layers["guest-kernel"]'
}

# A retpoline leaves a word on the stack that helps the search. Guests on newer CPUs have none.
test_search_without_retpolines() {
  use_host --cpus 1
  GUEST_ARGUMENTS='spectre_v2=off retbleed=off spec_rstack_overflow=off' use_closed_guest --kernel 6.12
  assert_matches "$(guest cat /sys/devices/system/cpu/vulnerabilities/spectre_v2)" '^Vulnerable'
  load_whole_kernel
  assert_search_is_right
}

count_numa_scans() {
  host "sed -n 's/^mm->numa_scan_seq *: *//p' /proc/$(domain_pid)/sched"
}

has_numa_scans() {
  (($(count_numa_scans) >= $1))
}

# Each scan protects the guest's pages until they are next touched. On Linux 6.12, reading one from
# another process doesn't undo that. Without its kernel's addresses, kvmprof can't get around it.
test_stacks_survive_numa_balancing() {
  local whole='\[process: zero\];_start_\[u\];.*;main_\[u\];.*;read_zero_\[g\]' in_kernel='^CPU 0/.*_\[g\]'
  use_host --cpus 1 --kernel 6.12 --append 'transparent_hugepage=never numa=fake=2 numa_balancing=enable'
  host 'mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
    cd /sys/kernel/debug/sched/numa_balancing; echo 100 >scan_period_min_ms; echo 500 >scan_period_max_ms'
  use_closed_guest
  load_kernel zero
  assert_eventually has_numa_scans $(($(count_numa_scans) + 2))

  undo_on_host 'sysctl -q kernel.kptr_restrict=0'
  host sysctl -q kernel.kptr_restrict=2
  record_stacks 600
  assert_json report.json 'any(.gaps[]; .id == "numa-balancing")'
  echo "Whole without the host's addresses: $(percent cpu.folded "$whole" "$in_kernel")%"
  assert_at_most "$(percent cpu.folded "$whole" "$in_kernel")" 50

  host sysctl -q kernel.kptr_restrict=0
  record_stacks 1500
  echo "Whole with them: $(percent cpu.folded "$whole" "$in_kernel")%"
  assert_whole_guest_stacks 99
  assert_at_least "$(percent cpu.folded "$whole" "$in_kernel")" 80
  assert_at_least "$(percent cpu.folded "$whole" 'read_zero_\[g\]')" 99

  # QEMU's own stack is protected too, and its vCPU never touches that.
  jq -c .stacks.host report.json
  assert_json report.json '.stacks.host | (.cut["copy-ended"] // 0) <= 0.05 * .total'
}

# start_firmware NAME CODE: a VM on the host that turns its x2APIC on, and then runs that. Sets $qemu.
# Interrupts are on, with none to come, since Bochs holds back the host's while a guest's are off.
start_firmware() {
  as -o "$1.o" <<<".code16
    mov \$0x1b, %ecx; rdmsr; or \$0xc00, %ax; wrmsr
    mov \$0x80f, %ecx; mov \$0x1ff, %eax; xor %edx, %edx; wrmsr
    mov \$0xff, %al; out %al, \$0x21; sti
    $2"
  objcopy -O binary -j .text "$1.o"
  start_bare_qemu "$1" "$(od -An -v -tx1 "$1.o" | tr -d '\n' | sed 's/ /\\x/g')" -accel kvm -cpu host
}

readonly WORK_A_WHILE='mov $1500, %bx; 2: dec %bx; jnz 2b'

# KVM sets the timer and goes back in without ever turning interrupts on, so no tick can come then.
test_fast_path_shows_as_an_exit_on_intel() {
  local limit
  use_host --vendor intel
  start_firmware timers "mov \$0x832, %ecx; mov \$0x40040, %eax; wrmsr
    mov \$0x6e0, %ecx; mov \$0x7fff, %edx; 1: wrmsr; $WORK_A_WHILE; jmp 1b"
  for limit in 0 5000; do
    assert_status 0 host kvmprof --pid "$qemu" -F 499 --duration 2 --max-exit-rate "$limit" -o "profile.$limit"
    cp "profile.$limit" profile
    read_profile
    assert_json report.json '.exits[0] | .reason == "MSR_WRITE" and .places[0].address == "0x6e0"'
    jq -n --argjson exits "$(percent cpu.folded '\[exit: MSR_WRITE\];\(interrupts off\)' '^CPU 0/')" \
      "input | { \$exits, budget: ($VCPU_BUDGET | 100 * .kvm_ns / .running_ns), how: .facts[\"measured.exits\"] }" \
      report.json | tee "shares.$limit"
  done
  assert_json shares.0 '.how == "counted" and .budget > 20 and (.exits - .budget | fabs) < 10'
  assert_json shares.5000 '.how == "sampled" and .budget > 20 and (.exits - .budget | fabs) < 10'
}

# cost_neighbour PID [COMMAND]: prints the nanoseconds that each of that QEMU's exits takes meanwhile.
cost_neighbour() {
  host "count() { cat /sys/kernel/debug/kvm/$1-*/exits; cut -d' ' -f1 /proc/$1/task/*/schedstat | xargs | tr ' ' +; }
    ${2:+rm -f profile; $2 --duration 3 -o profile >summary & until [ -s profile ]; do sleep 0.1; done; sleep 1.5}
    set -- \$(count); sleep 0.5; set -- \$* \$(count); wait; echo \$(((\$4 - (\$2)) / (\$3 - \$1)))"
}

test_neighbours_storm_is_spared_on_intel() {
  local neighbour alone asked spared
  use_host --vendor intel
  host 'mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug'
  start_firmware neighbour '1: xor %eax, %eax; cpuid; jmp 1b'
  neighbour=$qemu
  start_firmware quiet '1: hlt; jmp 1b'
  alone=$(cost_neighbour "$neighbour")
  asked=$(cost_neighbour "$neighbour" "kvmprof --pid $qemu --guest-stacks off --max-exit-rate 0")
  spared=$(cost_neighbour "$neighbour" "kvmprof --pid $qemu --guest-stacks off --max-exit-rate 10000")
  echo "A neighbour's exit takes $alone ns alone, $asked with addresses asked for, and $spared without."
  read_profile
  assert_json report.json '.facts["measured.exits"] == "counted" and any(.gaps[]; .id == "exit-addresses")'
  assert_at_most $((spared - alone)) $(((asked - alone) * 3 / 4)) "what the hooks still add"
}

# The guest asks for the CPU's features once for each interrupt that it sends.
test_fast_path_is_counted_on_amd() {
  use_host --vendor bulldozer
  assert_equal "$(host cat /sys/module/kvm_amd/parameters/nrips)" 1
  start_firmware sender '1: xor %eax, %eax; cpuid; mov $0x830, %ecx; mov $0x40, %eax; mov $1, %edx; wrmsr; jmp 1b'
  assert_status 0 host kvmprof --pid "$qemu" --duration 2 --max-exit-rate 0 -o profile --journal journal
  conclude fast_path
}
