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

# assert_whole_guest_stacks PERCENT: of all in the profile, and of those in interrupts.
assert_whole_guest_stacks() {
  jq -c '{guest: .stacks.guest, facts: .facts | with_entries(select(.key | startswith("guest")))}' \
    report.json
  assert_json report.json '.facts["guest.symbols"] == "memory" and .gaps == [] and
    .stacks.guest.total >= 200 and 100 * .stacks.guest.complete >= $least * .stacks.guest.total' \
    --argjson least "$1"
  assert_at_most "$(percent cpu.folded 'stack cut.*(sysvec|common_interrupt)[^;]*_\[g\]' \
    '(sysvec|common_interrupt)[^;]*_\[g\]')" $((100 - $1)) "the cut share of interrupts' stacks"
  assert_lacks "$(<cpu.folded)" unknown
  assert_status 1 is_tainted
}

# assert_stack REGEX: some CPU sample has such a stack.
assert_stack() {
  assert_at_least "$(weight cpu.folded "$1")" 1 "samples that match $1"
}

# The ways through the kernel that load_whole_kernel takes, each from its process on.
assert_known_paths() {
  local call='entry_SYSCALL_64[a-z_]*_\[g\];do_syscall_64_\[g\]'
  assert_stack "\[process: faults\];asm_exc_page_fault_\[g\];.*;handle_mm_fault_\[g\]"
  assert_stack "\[process: network\];$call;.*;net_rx_action_\[g\];.*tcp_v4_rcv_\[g\]"
  assert_stack "\[process: disk\];$call;.*;submit_bio[a-z_]*_\[g\]"
  assert_stack "\[process: [^;]*;(ret_from_fork|entry_SYSCALL).*;virtio_queue_rqs?_\[g\]"
  assert_stack "\[process: syscalls\];$call;.*;asm_sysvec_apic_timer_interrupt_\[g\];"
}
