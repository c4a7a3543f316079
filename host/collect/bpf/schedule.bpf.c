/* Follows the VM's threads through the scheduler. */
#include "host/collect/bpf/exits.bpf.h"
#include "host/collect/bpf/turns.bpf.h"

/* The kernel lets only GPL-compatible programs read its memory. */
char kp_license[] SEC ("license") = "Dual MIT/GPL";

/* Returns: (nullable): NULL on a kernel that can't throttle. */
static __always_inline struct cfs_rq___sched *
get_queue (const struct task_struct___sched *task)
{
  return bpf_core_field_exists (struct cfs_rq___sched, throttle_count) ? task->se.cfs_rq : NULL;
}

/* All count a parent's throttling too, and grow only when it ends. */
static __always_inline __u64
read_throttled_ns (struct cfs_rq___sched *queue)
{
  if (bpf_core_field_exists (queue->throttled_clock_self_time))
    return queue->throttled_clock_self_time;
  if (bpf_core_field_exists (queue->throttled_clock_pelt_time))
    return queue->throttled_clock_pelt_time;
  if (bpf_core_field_exists (queue->throttled_clock_task_time))
    return queue->throttled_clock_task_time;
  return 0;
}

static __always_inline void
become_runnable (KpThreadClock *clock, const struct task_struct___sched *task, __u64 now)
{
  struct cfs_rq___sched *queue = get_queue (task);
  const bool is_throttled = queue != NULL && queue->throttle_count > 0;

  clock->queue = (__u64) queue;
  clock->queue_throttled_ns = queue != NULL ? read_throttled_ns (queue) : 0;
  enter_state (clock, is_throttled ? KP_STATE_THROTTLED : KP_STATE_RUN_QUEUE, now);
}

MAP (kp_rivals, HASH, 1, KpRivalKey, KpRivalTotal);

/* A shorter wait than this is mostly behind one task. */
#define LONG_WAIT_NS 1000000

static __always_inline void
blame (const KpRivalKey *key, __u64 waited_ns)
{
  KpRivalTotal *total = bpf_map_lookup_elem (&kp_rivals, key);

  if (total == NULL)
    total = add_entry (key->slot, KP_ROOM_RIVALS, &kp_rivals, key, &(KpRivalTotal){ key->slot });
  if (total != NULL)
    __sync_fetch_and_add (&total->waited_ns, waited_ns);
}

/* Only the last task ahead is known, and it may have run for a moment. So it takes a long wait only
 * as often as its turn's share of that, and otherwise the last one that did takes it. Over many
 * waits that is fair to each. */
static __noinline void
blame_rivals (KpThreadClock *clock, const struct task_struct___sched *last, __u64 waited_ns,
              __u64 weight)
{
  const __u64 turn_ns =
      BPF_CORE_READ (last, se.sum_exec_runtime) - BPF_CORE_READ (last, se.prev_sum_exec_runtime);
  KpRivalKey key = { clock->slot, BPF_CORE_READ (last, tgid) };

  BPF_CORE_READ_STR_INTO (&key.name, last, group_leader, comm);
  if (waited_ns < LONG_WAIT_NS) {
    blame (&key, weight * waited_ns);
  } else if (clock->usual_rival.pid == 0 || bpf_get_prandom_u32 () % waited_ns < turn_ns) {
    clock->usual_rival = key;
    blame (&key, weight * waited_ns);
  } else {
    blame (&clock->usual_rival, weight * waited_ns);
  }
}

static __always_inline void
switch_in (KpThreadClock *clock, const struct task_struct___sched *task, __u64 now)
{
  struct cfs_rq___sched *queue = get_queue (task);
  const __u64 waited_ns = now > clock->since_ns ? now - clock->since_ns : 0;

  if (clock->state == KP_STATE_IDLE || clock->state == KP_STATE_BLOCKED) {
    /* It woke before its clock was started. */
    end_wait (clock, now);
  } else if (queue != NULL && clock->queue == (__u64) queue) {
    const __u64 throttled_ns = read_throttled_ns (queue) - clock->queue_throttled_ns;

    clock->state = KP_STATE_THROTTLED;
    enter_state (clock, KP_STATE_RUN_QUEUE,
                 clock->since_ns + (throttled_ns < waited_ns ? throttled_ns : waited_ns));
  } else if (clock->state != KP_STATE_THROTTLED) {
    clock->state = KP_STATE_RUN_QUEUE;
  }
  enter_state (clock, clock->phase, now);
}

static __always_inline void
switch_out (const __u64 *args, KpThreadClock *clock, const struct task_struct___sched *task,
            __u64 now, bool with_guest)
{
  const bool is_preempted = args[0] != 0 || task->__state == 0;
  KpWaitSite *site;

  put_away_skipping (clock, task->pid);

  /* This settles the phase of a thread whose clock was started in mid-run. */
  if (clock->phase != KP_STATE_UNSPLIT && find_loaded_vcpu (task) == NULL)
    clock->phase = KP_STATE_RUNNING;
  else if (clock->phase != KP_STATE_UNSPLIT && clock->phase != KP_STATE_GUEST)
    clock->phase = KP_STATE_KVM;

  if (task->__state & TASK_DEAD) {
    enter_state (clock, KP_STATE_UNKNOWN, now);
    clock->died_ns = now;
    return;
  }
  thin_wait (clock, now);
  if (is_preempted) {
    become_runnable (clock, task, now);
    describe_preemption (clock, task);
  } else {
    enter_state (clock, describe_sleep ((void *) args, clock, task, now), now);
  }

  site = clock->is_wait_skipped ? NULL : get_wait_site (clock, now);
  if (site == NULL)
    return;
  if (is_preempted)
    begin_turn (site, clock);
  else
    site->open_since_ns = now;
  capture_site ((void *) args, &clock->wait, site, now, with_guest);
  site->count += !is_preempted;
}

static __always_inline int
on_switch (const __u64 *args, bool with_guest)
{
  const struct task_struct___sched *previous = (const struct task_struct___sched *) args[1];
  const struct task_struct___sched *next = (const struct task_struct___sched *) args[2];
  KpThreadClock *clock = find_clock (previous);
  const __u64 left_ns = clock != NULL ? bpf_ktime_get_ns () : 0;

  if (clock != NULL)
    switch_out (args, clock, previous, left_ns, with_guest);
  clock = find_clock (next);
  if (clock != NULL) {
    __u64 queued_ns = clock->ns[KP_STATE_RUN_QUEUE];
    __u64 throttled_ns = clock->ns[KP_STATE_THROTTLED];
    __u64 weight;

    switch_in (clock, next, left_ns > clock->since_ns ? left_ns : bpf_ktime_get_ns ());
    queued_ns = clock->ns[KP_STATE_RUN_QUEUE] - queued_ns;
    throttled_ns = clock->ns[KP_STATE_THROTTLED] - throttled_ns;
    weight = weigh_wait (clock, queued_ns + throttled_ns);
    if (weight == 0)
      return 0;
    end_turn (clock, queued_ns, throttled_ns, weight);
    /* Behind the idle task, the wait was only the CPU's waking up. */
    if (previous->pid != 0)
      blame_rivals (clock, previous, queued_ns, weight);
  }
  return 0;
}

/* The loader picks one of these two; the second loads only where guest stacks can be had. */
SEC ("tp_btf/sched_switch")
int
kp_on_switch (const __u64 *args)
{
  return on_switch (args, false);
}

SEC ("tp_btf/sched_switch")
int
kp_on_switch_guest (const __u64 *args)
{
  return on_switch (args, true);
}

SEC ("tp_btf/sched_wakeup")
int
kp_on_wakeup (const __u64 *args)
{
  const struct task_struct___sched *task = (const struct task_struct___sched *) args[0];
  KpThreadClock *clock = find_clock (task);
  KpWaitSite *site;
  __u64 now;

  /* A thread may be woken before it has left its CPU. */
  if (clock == NULL || (clock->state != KP_STATE_IDLE && clock->state != KP_STATE_BLOCKED))
    return 0;
  now = bpf_ktime_get_ns ();
  site = end_wait (clock, now);
  become_runnable (clock, task, now);
  begin_turn (site, clock);
  return 0;
}

SEC ("tp_btf/sched_wakeup_new")
int
kp_on_birth (const __u64 *args)
{
  const struct task_struct___sched *task = (const struct task_struct___sched *) args[0];
  const __u32 tid = task->pid;
  KpThreadClock *clock;

  /* The last thread with this TID may have ended only just now. */
  bpf_map_delete_elem (&kp_clocks, &tid);
  clock = find_clock (task);
  if (clock != NULL)
    become_runnable (clock, task, clock->born_ns);
  return 0;
}
