/* Times every sleep by its site, and takes a site's stack now and then.
 *
 * To keep within the overhead, a thread that waits very often may have only some of its short waits
 * timed so. Which are short isn't known as they begin, so a long one is made up for at its end. */
#pragma once

#include "host/collect/bpf/clock.bpf.h"
#include "kvm/probe/bpf/snapshot.bpf.h"

#define HASHED_FRAMES 24

/* Where there are more new sites than stacks, those go first that have had this much time. */
#define OWED_NS 1000000ull
#define OWED_CAPTURES_PER_WINDOW 60

#define FIRST_CAPTURES_PER_WINDOW 40
#define LATER_CAPTURES_PER_WINDOW 20
#define BLOCKED_RECAPTURE_NS 100000000ull
#define LATEST_RECAPTURE_NS (4 * BLOCKED_RECAPTURE_NS)
#define IDLE_RECAPTURE_NS 2000000000ull
#define LATEST_IDLE_RECAPTURE_NS 30000000000ull

/* A preempted thread's stack is taken again when it has lost this much time there, so a VM that has
 * the CPUs that it needs pays next to nothing. These leave room in the window for sleeps. */
#define PREEMPTED_RECAPTURE_NS 50000000ull
#define LATER_PREEMPTIONS_PER_WINDOW 10

#define UNTHINNED_PER_WINDOW 5

/* That of a thread's one site for the long waits whose own site isn't known. */
#define NO_SITE_HASH 2

MAP (kp_wait_sites, HASH, 1, KpWaitKey, KpWaitSite);
MAP (kp_wait_outputs, PERF_EVENT_ARRAY, 0, __u32, __u32);

static __always_inline bool
is_halted (struct kvm_vcpu___sched *vcpu)
{
  /* With a guest page being swapped in, KVM halts the vCPU though the guest has work to do. */
  if (BPF_CORE_READ (vcpu, arch.apf.halted))
    return false;
  return !bpf_core_field_exists (vcpu->stat.generic.blocking) ||
         BPF_CORE_READ (vcpu, stat.generic.blocking) != 0;
}

/* A frozen or stopped thread still has the registers of the call that it was in. */
static __always_inline bool
is_asleep_by_choice (const struct task_struct___sched *task)
{
  return (task->__state & (TASK_INTERRUPTIBLE | TASK_NOLOAD | TASK_WAKING)) &&
         !(task->jobctl & JOBCTL_TRAP_FREEZE);
}

static __always_inline bool
is_idle (const KpThreadClock *clock, const struct task_struct___sched *task,
         const struct pt_regs___sched *regs)
{
  const __s64 call = (__s64) regs->orig_ax;
  struct kvm_vcpu___sched *vcpu = find_loaded_vcpu (task);

  if (!is_asleep_by_choice (task))
    return false;
  if (regs->ip == 0) /* vhost and io_uring threads never run in user mode. */
    return true;
  if (vcpu != NULL)
    return is_halted (vcpu);
  /* A vCPU polls or naps only for a device, with the guest held up. Its exit may be older than its
   * clock, but then it has time in a guest. */
  if ((clock->is_in_exit || task->gtime != 0) && call != __NR_futex)
    return false;
  return kp_is_idle_call (call, regs->si, regs->dx);
}

/* Not inlined, for the same reason as start_clock(). */
static __noinline __u64
hash_kernel_stack (void *context)
{
  __u64 frames[HASHED_FRAMES] = { 0 }; /* Some verifiers take the helper to read it. */
  __u64 hash = 0;

  bpf_get_stack (context, frames, sizeof frames, 0);
  for (int i = 0; i < HASHED_FRAMES; i++)
    hash = hash * 0x9e3779b97f4a7c15ull + frames[i];
  return hash;
}

static __always_inline __u64
get_runnable_ns (const KpWaitSite *site)
{
  return site->queued.total_ns + site->throttled.total_ns;
}

/* Several callers may share a site. The first sleep after a deadline would mostly be that of the
 * one which follows the longest, so each sleep has the same chance. */
static __always_inline bool
is_sleep_picked (const KpWaitSite *site, __u64 now)
{
  return now - site->captured_ns >= LATEST_RECAPTURE_NS ||
         bpf_get_prandom_u32 () % BLOCKED_RECAPTURE_NS < site->usual_gap_ns;
}

/* A thread waits for work in the same way for ever, and its stacks would be much of what an idle VM
 * costs. So they are taken less often as the site and the recording age. */
static __always_inline bool
is_idle_stack_old (const KpWaitSite *site, __u64 now)
{
  const __u64 age_ns = now - site->captured_ns;
  const KpVmState *vm = age_ns >= IDLE_RECAPTURE_NS ? get_vm (site->slot) : NULL;

  if (vm == NULL)
    return false;
  return age_ns >= LATEST_IDLE_RECAPTURE_NS || vm->start_ns == 0 ||
         site->captured_ns <= (site->id > vm->start_ns ? site->id : vm->start_ns) + age_ns;
}

/* Returns: how many stacks the window may have, with this one; 0 if none is due. */
static __always_inline __u64
get_allowance (const KpWaitKey *key, const KpWaitSite *site, __u64 now)
{
  const bool is_preempted = key->preempted_state != 0;

  if (site->captured_ns == 0 && site->total_ns + get_runnable_ns (site) >= OWED_NS)
    return OWED_CAPTURES_PER_WINDOW;
  if (site->captured_ns == 0)
    return is_preempted ? LATER_CAPTURES_PER_WINDOW : FIRST_CAPTURES_PER_WINDOW;
  if (is_preempted && get_runnable_ns (site) - site->captured_runnable_ns >= PREEMPTED_RECAPTURE_NS)
    return LATER_PREEMPTIONS_PER_WINDOW;
  /* Every site's stack is renewed, since one from before the recording began is not kept. */
  if (key->is_idle)
    return is_idle_stack_old (site, now) ? LATER_CAPTURES_PER_WINDOW : 0;
  if (is_preempted)
    return now - site->captured_ns >= IDLE_RECAPTURE_NS ? LATER_CAPTURES_PER_WINDOW : 0;
  return is_sleep_picked (site, now) ? LATER_CAPTURES_PER_WINDOW : 0;
}

static __always_inline bool
may_capture (const KpWaitKey *key, const KpWaitSite *site, __u64 now)
{
  const __u64 allowance = get_allowance (key, site, now);
  KpVmState *vm = allowance > 0 ? get_vm (site->slot) : NULL;

  return vm != NULL &&
         is_within_rate (&vm->wait_window, now, allowance / (vm->wait_stack_stride ?: 1));
}

/* Neither this nor the next is inlined, for the same reason as start_clock(). */
static __noinline KpWaitSite *
add_wait_site (const KpThreadClock *clock, __u64 now)
{
  return add_entry (clock->slot, KP_ROOM_WAIT_SITES, &kp_wait_sites, &clock->wait,
                    &(KpWaitSite){ clock->slot, now });
}

static __noinline void
send_capture (void *context, const KpWaitKey *key, KpWaitSite *site, __u64 now)
{
  KpWaitCapture capture = { *key, *site };

  if (bpf_perf_event_output (context, &kp_wait_outputs, BPF_F_CURRENT_CPU, &capture,
                             sizeof capture) != 0)
    return;
  site->captured_ns = now;
  site->captured_runnable_ns = get_runnable_ns (site);
}

/* Decides whether the wait that begins is timed by its site. */
static __always_inline void
thin_wait (KpThreadClock *clock, __u64 now)
{
  const KpVmState *vm;

  clock->n_waits++;
  if (now - clock->window_ns > RATE_WINDOW_NS) {
    clock->window_ns = now;
    clock->n_in_window = 0;
  }
  vm = clock->n_in_window < UNTHINNED_PER_WINDOW ? NULL : get_vm (clock->slot);
  clock->n_in_window += vm == NULL;
  clock->wait_stride = vm != NULL ? vm->wait_stride : 0;
  clock->is_wait_skipped = !is_picked (clock->wait_stride);
  if (clock->wait_stride > 1)
    clock->thinned_ns = now;
}

/* Returns: how many waits the one that has ended stands for. */
static __always_inline __u64
weigh_wait (const KpThreadClock *clock, __u64 waited_ns)
{
  if (waited_ns >= KP_LONG_WAIT_NS || clock->wait_stride == 0)
    return 1;
  return clock->is_wait_skipped ? 0 : clock->wait_stride;
}

/* Returns: the state that @task, the current one, sleeps in. */
static __always_inline __u32
describe_sleep (void *context, KpThreadClock *clock, const struct task_struct___sched *task,
                __u64 now)
{
  const struct pt_regs___sched *regs = (void *) bpf_task_pt_regs ((struct task_struct *) task);
  KpWaitKey *key = &clock->wait;

  *key = (KpWaitKey){ task->pid, is_idle (clock, task, regs), regs->sp, regs->ip, 0, 0 };
  if (clock->is_in_exit)
    key->guest_ip = clock->place.guest_ip;
  /* The frequent sleeps, on locks and for work, each have only one way through the kernel. */
  if (kp_is_mutex_call ((__s64) regs->orig_ax, regs->si, regs->dx) && is_asleep_by_choice (task))
    bpf_probe_read_user (&key->holder_tid, sizeof (__u32),
                         (const char *) regs->di + KP_MUTEX_OWNER_OFFSET);
  else if (!key->is_idle) /* A wait that is skipped must not pass for any other. */
    key->kernel_hash = clock->is_wait_skipped ? now : hash_kernel_stack (context);
  return key->is_idle ? KP_STATE_IDLE : KP_STATE_BLOCKED;
}

/* Returns: (nullable): the site that @clock's key describes. */
static __always_inline KpWaitSite *
get_wait_site (const KpThreadClock *clock, __u64 now)
{
  KpWaitSite *site = bpf_map_lookup_elem (&kp_wait_sites, &clock->wait);

  return site != NULL ? site : add_wait_site (clock, now);
}

/* Takes the current thread's stack, if that is due. */
static __always_inline void
capture_site (void *context, const KpWaitKey *key, KpWaitSite *site, __u64 now, bool with_guest)
{
  if (!may_capture (key, site, now))
    return;
  /* Interrupts are off, so nothing else can be using the snapshot's scratch space. */
  if (with_guest && kp_take_snapshot (0)) {
    kp_copy_program (KP_SNAPSHOT_MAX_SIZE);
    kp_send_snapshot (context, &kp_outputs);
  }
  send_capture (context, key, site, now);
}

/* Returns: (nullable): the site of a wait that has ended. One that was skipped may have none of its
 * own, unless the collector has seen it going on. */
static __always_inline KpWaitSite *
find_ended_site (KpThreadClock *clock, __u64 now)
{
  KpWaitSite *site = bpf_map_lookup_elem (&kp_wait_sites, &clock->wait);

  if (site != NULL || !clock->is_wait_skipped)
    return site;
  clock->wait = (KpWaitKey){ clock->wait.tid, clock->wait.is_idle, .kernel_hash = NO_SITE_HASH };
  return get_wait_site (clock, now);
}

/* A blocked sleep at @site, from @since_ns, has just ended. */
static __always_inline void
update_chances (KpWaitSite *site, __u64 since_ns, __u64 now)
{
  const __u64 usual_ns = site->usual_gap_ns;
  __u64 gap_ns = now - (site->closed_ns ?: site->id);

  if (now - since_ns >= KP_OVERDUE_STACK_NS)
    site->picked_ns = 0;
  else if (since_ns == site->captured_ns && usual_ns > 0 && usual_ns < BLOCKED_RECAPTURE_NS)
    site->picked_ns = (now - since_ns) * BLOCKED_RECAPTURE_NS / usual_ns;
  else if (since_ns == site->captured_ns)
    site->picked_ns = now - since_ns;

  /* A pause must not make every sleep of the next burst look rare. */
  if (gap_ns > 2 * BLOCKED_RECAPTURE_NS)
    gap_ns = 2 * BLOCKED_RECAPTURE_NS;
  site->usual_gap_ns = usual_ns > 0 ? (7 * usual_ns + gap_ns) / 8 : gap_ns;
}

/* Returns: (nullable): the site where the thread slept, unless the wait was skipped. */
static __always_inline KpWaitSite *
end_wait (KpThreadClock *clock, __u64 now)
{
  const __u64 weight = weigh_wait (clock, now > clock->since_ns ? now - clock->since_ns : 0);
  KpWaitSite *site = weight > 0 ? find_ended_site (clock, now) : NULL;
  __u64 since_ns;

  if (site == NULL)
    return NULL;
  since_ns = clock->is_wait_skipped ? clock->since_ns : site->open_since_ns;
  if (since_ns != 0 && !clock->wait.is_idle)
    update_chances (site, since_ns, now);
  site->closed_ns = now;
  site->open_since_ns = 0;
  barrier ();
  if (since_ns != 0 && now > since_ns) {
    /* One that was timed has been counted once as it began. */
    site->count += weight - !clock->is_wait_skipped;
    site->total_ns += weight * (now - since_ns);
  }
  return clock->is_wait_skipped ? NULL : site;
}
