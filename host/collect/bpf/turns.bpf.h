/* Times every turn, which is a wait for a CPU, at a site of waits.bpf.h. A thread that wakes up is
 * still where it slept, so that site and its stack serve again. One that is preempted gets a site
 * of its own. */
#pragma once

#include "host/collect/bpf/waits.bpf.h"

/* Code can be interrupted anywhere, so only a system call's place goes into the key. */
static __always_inline void
describe_preemption (KpThreadClock *clock, const struct task_struct___sched *task)
{
  const struct pt_regs___sched *regs = (void *) bpf_task_pt_regs ((struct task_struct *) task);
  KpWaitKey *key = &clock->wait;

  *key = (KpWaitKey){ task->pid, .preempted_state = clock->state };
  if ((__s64) regs->orig_ax >= 0) {
    key->user_sp = regs->sp;
    key->user_pc = regs->ip;
  }
  if (clock->is_in_exit)
    key->exit_code = clock->place.exit.code;
}

/* @site: (nullable). @clock has just become runnable. */
static __always_inline void
begin_turn (KpWaitSite *site, const KpThreadClock *clock)
{
  if (site == NULL)
    return;
  site->is_throttled = clock->state == KP_STATE_THROTTLED;
  site->runnable_since_ns = clock->since_ns;
}

static __always_inline void
add_turn (KpSiteTotal *total, __u64 waited_ns, __u64 weight)
{
  total->count += waited_ns > 0 ? weight : 0;
  total->total_ns += weight * waited_ns;
}

/* The clock has split the turn's time, and the site takes the same parts. */
static __always_inline void
end_turn (KpThreadClock *clock, __u64 queued_ns, __u64 throttled_ns, __u64 weight)
{
  KpWaitSite *site = find_ended_site (clock, clock->since_ns);

  if (site == NULL || (site->runnable_since_ns == 0 && !clock->is_wait_skipped))
    return;
  site->closed_ns = clock->since_ns;
  site->runnable_since_ns = 0;
  barrier ();
  add_turn (&site->queued, queued_ns, weight);
  add_turn (&site->throttled, throttled_ns, weight);
}
