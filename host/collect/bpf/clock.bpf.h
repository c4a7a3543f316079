/* Each thread's clock: at every event, the time since the last one goes to the state that it left.
 */
#pragma once

#include "host/collect/bpf/schedule-abi.h"
#include "host/collect/bpf/schedule-types.bpf.h"
#include "host/collect/bpf/vms.bpf.h"

MAP (kp_clocks, HASH, 1, __u32, KpThreadClock);

/* Not inlined: a clock and the snapshot's calls would overflow BPF's stack together. */
static __noinline KpThreadClock *
start_clock (__u32 slot, __u32 tid)
{
  const __u64 now = bpf_ktime_get_ns ();
  const KpThreadClock clock = { slot, .phase = KP_STATE_RUNNING, .since_ns = now, .born_ns = now };

  return add_entry (slot, KP_ROOM_CLOCKS, &kp_clocks, &tid, &clock);
}

/* Runs for every task on the host, so a stranger costs one lookup. */
static __always_inline KpThreadClock *
find_clock (const struct task_struct___sched *task)
{
  const __u32 tid = task->pid;
  const __u32 *slot = tid != 0 ? find_slot (task->tgid) : NULL;
  KpThreadClock *clock;

  if (slot == NULL)
    return NULL;
  clock = bpf_map_lookup_elem (&kp_clocks, &tid);
  return clock != NULL ? clock : start_clock (*slot, tid);
}

static __always_inline KpThreadClock *
find_own_clock (void)
{
  const __u32 tid = bpf_get_current_pid_tgid ();

  return bpf_map_lookup_elem (&kp_clocks, &tid);
}

static __always_inline void
enter_state (KpThreadClock *clock, __u32 next, __u64 now)
{
  const __u64 spent_ns = now > clock->since_ns ? now - clock->since_ns : 0;
  __u64 left = clock->state;

  clock->since_ns = now;
  barrier ();
  clock->state = next;
  barrier_var (left);
  if (left < KP_N_STATES)
    clock->ns[left] += spent_ns;
  /* An exit's cost leaves out the time off a CPU, which the budget and the waits account for. */
  if (left == KP_STATE_KVM || left == KP_STATE_RUNNING)
    clock->exit_ns += spent_ns;
}

static __always_inline void
enter_phase (KpThreadClock *clock, __u32 phase)
{
  clock->phase = phase;
  enter_state (clock, phase, bpf_ktime_get_ns ());
}

/* Returns: (nullable): the vCPU that KVM has loaded for @task, as it has throughout KVM_RUN. */
static __always_inline struct kvm_vcpu___sched *
find_loaded_vcpu (const struct task_struct___sched *task)
{
  char *notifier;

  if (!bpf_core_field_exists (struct kvm_vcpu___sched, preempt_notifier))
    return NULL;
  notifier = (char *) BPF_CORE_READ (task, preempt_notifiers.first);
  return notifier != NULL
             ? (struct kvm_vcpu___sched *) (notifier -
                                            bpf_core_field_offset (struct kvm_vcpu___sched,
                                                                   preempt_notifier))
             : NULL;
}
