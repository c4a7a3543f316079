/* Tells whose time a tick is. KVM keeps interrupts off from before it enters a guest until after it
 * has left, and then takes them all in one window. The kernel marks every tick in that window as
 * the guest's, wherever it fell due, and even if it came in the middle of another interrupt. */
#pragma once

#include "kvm/probe/bpf/stay.bpf.h"

/* With KASAN. It is usually half of this. */
#define KP_MAX_HOST_STACK_SIZE 32768

/* The work that follows an interrupt, such as a softirq, has a stack of its own. */
static __always_inline bool
kp_is_in_host_interrupt (const struct bpf_perf_event_data_kern *tick)
{
  const struct task_struct *task = (void *) bpf_get_current_task ();
  const __u64 sp = BPF_CORE_READ (tick, regs, sp);

  return (__s64) sp < 0 && sp - (__u64) BPF_CORE_READ (task, stack) >= KP_MAX_HOST_STACK_SIZE;
}

/* A tick that falls due in the guest ends its stay at once, with an exit for an interrupt. So does
 * one that fell due on the way in.
 * @stay: (nullable). Returns: the code of the exit in which it fell due, or KP_NO_EXIT. */
static __always_inline __u32
kp_find_ticks_exit (const KpSnapshotHeader *header, const KpStay *stay, __u64 due_ns)
{
  if (header->exit_code != (header->isa == KP_ISA_VMX ? KP_VMX_INTERRUPT : KP_SVM_INTERRUPT))
    return header->exit_code;
  if (stay == NULL)
    return KP_NO_EXIT;
  if (stay->earlier_ns <= due_ns && due_ns < stay->entered_ns)
    return stay->earlier_code;
  return stay->entered_ns < stay->left_ns && stay->left_ns <= due_ns ? header->exit_code
                                                                     : KP_NO_EXIT;
}

static __always_inline void
kp_place_tick (const struct bpf_perf_event_data_kern *tick, KpSnapshotHeader *header)
{
  const __u64 due_ns = BPF_CORE_READ (tick, event, hw.hrtimer._softexpires);
  const KpStay *stay = kp_find_own_stay ();

  /* Of two interrupts that end a stay together, the tick may be taken second. */
  const bool was_due_in_guest =
      stay != NULL && stay->entered_ns <= due_ns && due_ns < stay->left_ns;

  if (kp_is_in_host_interrupt (tick) && !was_due_in_guest) {
    header->flags |= KP_SNAPSHOT_HOST_INTERRUPT | KP_SNAPSHOT_OFF_DUTY;
    header->host_ip = BPF_CORE_READ (tick, regs, ip);
    return;
  }
  header->due_exit_code = kp_find_ticks_exit (header, stay, due_ns);
  if (header->due_exit_code != KP_NO_EXIT)
    header->flags |= KP_SNAPSHOT_DUE_IN_EXIT;
}
