# shellcheck shell=bash disable=SC2016
# What the tests of guest stacks share, on AMD and on Intel.

# use_closed_guest OPTION...: one with no agent, that hides its addresses even from its own root.
use_closed_guest() {
  use_guest --append "sysctl.kernel.kptr_restrict=2 ${GUEST_ARGUMENTS:-}" "$@"
}

# load_kernel LOAD...: each runs as a process of that name.
load_kernel() {
  local load
  for load; do
    guest --background kernel-load "$load" "$load" >/dev/null
  done
}

load_whole_kernel() {
  load_kernel disk network faults syscalls
}

# assert_whole_stacks PERCENT PATH: of the stacks at that path in report.json. The kernel gives no
# callers during a host's interrupt, which emulation makes long, so those samples are left out.
assert_whole_stacks() {
  assert_json report.json "$2"' | .total > 0 and 100 * .complete >= $least * (.total - (.cut["host-interrupt"] // 0))' \
    --argjson least "$1"
}

# assert_whole_guest_stacks PERCENT [GAP]: of all in the profile, and of those in interrupts.
assert_whole_guest_stacks() {
  local interrupt='(sysvec|common_interrupt)[^;]*_\[g\]'
  jq -c '{guest: .stacks.guest, facts: .facts | with_entries(select(.key | startswith("guest")))}' \
    report.json
  # On a slow machine the disks' counters are read late, which takes nothing from the stacks.
  assert_json report.json '.facts["guest.symbols"] == "memory" and [.gaps[].id] - ["io-guest-partial"] == ($gap | split(" ")) and
    .stacks.guest.total >= 200 and 100 * .stacks.guest.complete >= $least * .stacks.guest.total' \
    --argjson least "$1" --arg gap "${2:-}"
  # These cuts are only ever a program's, even where the kernel's frames follow at once.
  sed -E 's/\[stack cut: (no-program|not-resident|over-budget)\];//' cpu.folded >kernel.folded
  assert_at_most "$(percent kernel.folded "stack cut[^;]*;([^;]*_\[g\];)*[^;]*$interrupt" "$interrupt")" \
    $((100 - $1)) "the cut share of interrupts' stacks"
  assert_lacks "$(<cpu.folded)" unknown
  assert_status 1 is_tainted
}

# assert_stacks_start_at_the_kernels_entry PROCESS: nearly all of those that it has in the kernel.
assert_stacks_start_at_the_kernels_entry() {
  # A cut with no frame of the program's after it may be the kernel's.
  assert_at_least "$(percent cpu.folded "$1\];(${USER_FRAMES}[^;]*_\[u\];)?(entry_SYSCALL|asm_)" "$1\];.*_\[g\]")" 95
}

# The ways through the kernel that load_whole_kernel takes, each from its process on.
assert_known_paths() {
  local call='entry_SYSCALL_64[a-z_]*_\[g\];do_syscall_64_\[g\]'
  assert_stack "\[process: faults\];${USER_FRAMES}asm_exc_page_fault_\[g\];.*;handle_mm_fault_\[g\]"
  assert_stack "\[process: network\];$USER_FRAMES$call;.*;net_rx_action_\[g\];.*tcp_v4_rcv_\[g\]"
  assert_stack "\[process: disk\];$USER_FRAMES$call;.*;submit_bio[a-z_]*_\[g\]"
  assert_stack "\[process: [^;]*;(ret_from_fork|${USER_FRAMES}entry_SYSCALL).*;virtio_queue_rqs?_\[g\]"
  assert_stack "\[process: syscalls\];$USER_FRAMES$call;.*;asm_sysvec_apic_timer_interrupt_\[g\];"
}

# Their own frames lead from the program's entry to a system call, and to a fault.
assert_known_programs() {
  local to_main='_start_\[u\];__libc_start_main[a-z_]*_\[u\];__libc_start_call_main_\[u\];main_\[u\]'
  assert_stack "\[process: network\];$to_main;([^;]*_\[u\];)+entry_SYSCALL_64"
  assert_stack "\[process: faults\];$to_main;([^;]*_\[u\];)*asm_exc_page_fault_"
  assert_whole 'disk|network|faults|syscalls' 95
}

# record_stacks N-SAMPLES OPTION...
record_stacks() {
  record_at_least "$1" $(($1 / 300)) host kvmprof --domain vm1 -F 499 "${@:2}"
}

guest_kallsyms() {
  guest 'cd /proc/sys/kernel; echo 1 >kptr_restrict; gzip </proc/kallsyms; echo 2 >kptr_restrict' |
    gunzip
}

assert_symbols_equal_the_guests() {
  guest_kallsyms | sort >own.kallsyms
  host "$SUBJECTS/kallsyms-from-ram $(domain_pid) >unsorted.kallsyms"
  sort unsorted.kallsyms | diff own.kallsyms - | head -n 20 >differences || true
  assert_equal "$(<differences)" ''
  assert_at_least "$(grep -c '\[virtio_blk\]' own.kallsyms)" 10
}

# Forced on AMD, the search is graded against the walk from the true RSP.
assert_search_is_right() {
  record_stacks 1500 --guest-stacks search
  jq '.facts | with_entries(select(.key | startswith("guest.search.")) |
    .key |= ltrimstr("guest.search.") | .value |= tonumber)' report.json | tee grades.json
  assert_json grades.json 'add >= 1000 and .exact >= 0.9 * add and .wrong <= 0.01 * add'
}

check_kernel() {
  use_closed_guest --kernel "$1"
  assert_symbols_equal_the_guests
  load_whole_kernel
  record_stacks 3000
  assert_whole_guest_stacks 99
  assert_known_paths
  assert_known_programs
  assert_search_is_right
}
