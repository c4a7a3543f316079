/* Each thread's clock: at every event, the time since the last one goes to the state that it left.
 */
#pragma once

#include "host/sampler/bpf/schedule-abi.h"
#include "host/sampler/bpf/schedule-types.bpf.h"

const volatile int kp_pid;

struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, KP_MAX_THREADS);
  __type (key, __u32);
  __type (value, KpThreadClock);
} kp_clocks SEC (".maps");

/* Not inlined: a clock and the snapshot's calls would overflow BPF's stack together. */
static __noinline KpThreadClock *
start_clock (__u32 tid, __u64 flags)
{
  const __u64 now = bpf_ktime_get_ns ();
  const KpThreadClock clock = { .phase = KP_STATE_RUNNING, .since_ns = now, .born_ns = now };

  bpf_map_update_elem (&kp_clocks, &tid, &clock, flags);
  return bpf_map_lookup_elem (&kp_clocks, &tid);
}

/* Runs for every task on the host, so a stranger costs two loads. The loader starts the clocks of
 * the kernel threads that work for the VM. */
static __always_inline KpThreadClock *
find_clock (const struct task_struct___sched *task)
{
  const __u32 tid = task->pid;
  KpThreadClock *clock;

  if (task->tgid != kp_pid)
    return (task->flags & PF_KTHREAD) && tid != 0 ? bpf_map_lookup_elem (&kp_clocks, &tid) : NULL;
  clock = bpf_map_lookup_elem (&kp_clocks, &tid);
  return clock != NULL ? clock : start_clock (tid, BPF_NOEXIST);
}

static __always_inline KpThreadClock *
find_own_clock (void)
{
  const __u64 ids = bpf_get_current_pid_tgid ();
  const __u32 tid = ids;

  return ids >> 32 == (__u64) kp_pid ? bpf_map_lookup_elem (&kp_clocks, &tid) : NULL;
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
  /* An exit's cost leaves out halts, and waiting for a CPU, which is no fault of the exit. */
  if (left == KP_STATE_KVM || left == KP_STATE_RUNNING || left == KP_STATE_BLOCKED)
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
