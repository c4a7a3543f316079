/* Follows a vCPU into and out of its guest, and sums up its exits without sending a record.
 *
 * In a storm only short windows are measured, each from one exit that is picked at random to the
 * next. Outside them, the programs only note when the guest is entered and left. */
#pragma once

#include "host/collect/bpf/clock.bpf.h"
#include "kvm/probe/bpf/context.bpf.h"
#include "kvm/probe/bpf/stay.bpf.h"

/* An exit that stalls is no sign that those around it did. */
#define MAX_WEIGHTED_NS 100000000ull

MAP (kp_exit_places, HASH, 1, KpExitPlaceKey, KpExitPlaceTotal);
MAP (kp_exit_spreads, HASH, 1, KpExitKey, KpExitSpread);
MAP (kp_cpu_exits, PERCPU_ARRAY, 1, __u32, KpCpuExits);
MAP (kp_blank_spread, PERCPU_ARRAY, 1, __u32, KpExitSpread); /* Too large for BPF's stack. */

__u32 kp_isa; /* The loader sets it. */

static __always_inline KpThreadClock *
find_measured_clock (void)
{
  const KpCpuExits *cpu = get_only (&kp_cpu_exits);
  KpThreadClock *clock;

  if (cpu == NULL || cpu->skipping_tid == (__u32) bpf_get_current_pid_tgid ())
    return NULL;
  clock = find_own_clock ();
  return clock != NULL && clock->phase != KP_STATE_UNSPLIT ? clock : NULL;
}

/* A vCPU takes its count with it to whichever CPU it runs on next. */
static __always_inline void
put_away_skipping (KpThreadClock *clock, __u32 tid)
{
  KpCpuExits *cpu = clock->phase == KP_STATE_UNSPLIT ? get_only (&kp_cpu_exits) : NULL;

  if (cpu != NULL && cpu->skipping_tid == tid) {
    clock->n_exits_to_skip = cpu->n_exits_to_skip;
    cpu->skipping_tid = 0;
  }
}

static __always_inline __u32
get_stride (__u32 slot)
{
  const KpVmState *vm = get_vm (slot);

  return vm != NULL ? vm->exit_stride : 0;
}

static __always_inline __u32
read_exit_code (__u64 vcpu)
{
  return kp_read_exit_code (&(KpProbedVm){ .isa = kp_isa }, (void *) vcpu);
}

/* An address in user mode is worth keeping only with the page tables that give it a meaning. */
static __always_inline void
place_exit (KpThreadClock *clock, __u64 ip)
{
  if (ip == KP_UNKNOWN_IP)
    return;
  clock->place.context =
      kp_read_exit_context (&(KpProbedVm){ .isa = kp_isa }, (void *) clock->vcpu, ip);
  clock->place.guest_ip = clock->place.context != 0 || (__s64) ip < 0 ? ip : 0;
}

static __always_inline __u64
read_guest_ip (const KpThreadClock *clock)
{
  __u64 ip;

  return kp_read_ip ((void *) clock->vcpu, &ip) & 1 << KP_KVM_RIP ? ip : KP_UNKNOWN_IP;
}

/* The 1 tells a total of zero from one that was never read. */
static __always_inline __u64
read_polled_ns (struct kvm_vcpu___sched *vcpu)
{
  return 1 + BPF_CORE_READ (vcpu, stat.generic.halt_poll_success_ns) +
         BPF_CORE_READ (vcpu, stat.generic.halt_poll_fail_ns);
}

/* Such an exit strikes anywhere, so its address says nothing. */
static __always_inline bool
is_host_interrupt (__u32 code)
{
  if (kp_isa == KP_ISA_VMX)
    return code == KP_VMX_INTERRUPT || code == KP_VMX_PREEMPTION_TIMER;
  return code == KP_SVM_INTERRUPT || code == KP_SVM_NMI;
}

static __always_inline void
add_to_spread (const KpThreadClock *clock)
{
  KpExitSpread *spread = bpf_map_lookup_elem (&kp_exit_spreads, &clock->place.exit);
  __u64 bucket = kp_histogram_bucket (clock->exit_ns);
  KpExitSpread *blank;

  if (spread == NULL && (blank = get_only (&kp_blank_spread)) != NULL) {
    blank->slot = clock->slot;
    spread =
        add_entry (clock->slot, KP_ROOM_EXIT_SPREADS, &kp_exit_spreads, &clock->place.exit, blank);
  }
  barrier_var (bucket);
  if (spread != NULL && bucket < KP_HISTOGRAM_BUCKETS)
    spread->buckets[bucket] += clock->exit_weight;
}

/* A guest can exit at endless places. Once room is short, a new one counts as no place. */
static __always_inline KpExitPlaceTotal *
find_place (KpThreadClock *clock)
{
  KpExitPlaceTotal *total = bpf_map_lookup_elem (&kp_exit_places, &clock->place);
  const KpVmState *vm;

  if (total != NULL)
    return total;
  vm = get_vm (clock->slot);
  if (vm != NULL && vm->room[KP_ROOM_EXIT_PLACES] < KP_SPARE_EXIT_PLACES) {
    clock->place = (KpExitPlaceKey){ clock->place.exit, .guest_ip = KP_UNKNOWN_IP };
    total = bpf_map_lookup_elem (&kp_exit_places, &clock->place);
  }
  return total != NULL
             ? total
             : add_entry (clock->slot, KP_ROOM_EXIT_PLACES, &kp_exit_places, &clock->place,
                          &(KpExitPlaceTotal){ clock->slot, clock->since_ns });
}

static __always_inline void
end_exit (KpThreadClock *clock)
{
  const __u64 most_ns = clock->exit_ns > MAX_WEIGHTED_NS ? clock->exit_ns : MAX_WEIGHTED_NS;
  const __u64 time_ns = clock->exit_ns * clock->exit_weight;
  KpExitPlaceTotal *total;

  clock->is_in_exit = false;
  add_to_spread (clock);

  /* KVM has read RIP by now if it has emulated an instruction. */
  if (clock->place.guest_ip == KP_UNKNOWN_IP && !is_host_interrupt (clock->place.exit.code))
    place_exit (clock, read_guest_ip (clock));
  total = find_place (clock);
  if (total != NULL) {
    total->used_ns = clock->since_ns;
    total->count += clock->exit_weight;
    total->total_ns += time_ns < most_ns ? time_ns : most_ns;
  }
}

/* @stride: 0 outside a storm. In one, the gaps are random, so as not to beat with a loop. */
static __always_inline void
begin_exit (KpThreadClock *clock, __u32 tid, __u32 stride)
{
  __u32 code;

  enter_phase (clock, KP_STATE_KVM);
  if (clock->vcpu == 0)
    clock->vcpu = (__u64) find_loaded_vcpu ((void *) bpf_get_current_task ());
  code = read_exit_code (clock->vcpu);
  clock->place = (KpExitPlaceKey){ { tid, code }, .guest_ip = KP_UNKNOWN_IP };
  if (!is_host_interrupt (code))
    place_exit (clock, read_guest_ip (clock));
  clock->exit_ns = 0;
  clock->is_in_exit = true;
  clock->exit_weight = stride > 0 ? stride : 1;
  clock->n_exits += clock->exit_weight;
  clock->n_exits_to_skip = stride > 0 ? bpf_get_prandom_u32 () % (2 * stride - 1) : 0;
  if (stride > 0)
    clock->polled_ns = read_polled_ns ((void *) clock->vcpu);
}

static __always_inline int
on_exit (void)
{
  const __u32 tid = bpf_get_current_pid_tgid ();
  KpCpuExits *cpu = get_only (&kp_cpu_exits);
  KpThreadClock *clock;
  __u32 stride;

  if (cpu == NULL)
    return 0;
  cpu->n_exits++;
  if (cpu->skipping_tid == tid && get_stride (cpu->slot) > 0 && cpu->n_exits_to_skip-- > 0) {
    kp_end_stay (tid, bpf_ktime_get_ns ());
    return 0;
  }
  clock = find_own_clock ();
  if (clock == NULL)
    return 0;

  stride = get_stride (clock->slot);
  if (stride > 0 && cpu->skipping_tid != tid && clock->n_exits_to_skip > 0) {
    *cpu = (KpCpuExits){ cpu->n_exits, tid, clock->slot, clock->n_exits_to_skip - 1 };
    clock->is_in_exit = false;
    enter_phase (clock, KP_STATE_UNSPLIT);
  } else {
    cpu->skipping_tid = 0;
    begin_exit (clock, tid, stride);
  }
  kp_end_stay (tid, clock->since_ns);
  return 0;
}

/* The loader attaches one of these two. */
SEC ("raw_tp/kvm_exit")
int
kp_on_exit (void *context)
{
  return on_exit ();
}

SEC ("fentry")
int
kp_on_early_exit (void *context)
{
  return on_exit ();
}

/* The formatted event, unlike the raw one, makes KVM fetch RIP from an Intel CPU. It does so for
 * every VM before this runs, which is dear, so the loader detaches it in any VM's storm. */
SEC ("tracepoint/kvm/kvm_exit")
int
kp_on_exit_address (const struct trace_event_raw_kvm_exit *event)
{
  KpThreadClock *clock = find_measured_clock ();

  if (clock != NULL && clock->is_in_exit && !is_host_interrupt (clock->place.exit.code))
    place_exit (clock, event->guest_rip);

  /* Returning 0 would hide the event from perf and from everyone else. */
  return 1;
}

SEC ("syscall")
int
kp_count_exits (KpExitQuery *query)
{
  const __u32 tid = query->tid;
  const KpThreadClock *clock = bpf_map_lookup_elem (&kp_clocks, &tid);
  struct kvm_vcpu___sched *vcpu =
      clock != NULL && clock->died_ns == 0 ? (void *) clock->vcpu : NULL;

  query->n_exits = vcpu != NULL ? BPF_CORE_READ (vcpu, stat.exits) : 0;
  query->failed_poll_ns = vcpu != NULL ? BPF_CORE_READ (vcpu, stat.generic.halt_poll_fail_ns) : 0;
  return 0;
}

SEC ("raw_tp/kvm_entry")
int
kp_on_entry (const __u64 *args)
{
  KpThreadClock *clock = find_measured_clock ();
  KpStay *stay = kp_find_own_stay ();

  if (clock != NULL)
    enter_phase (clock, KP_STATE_GUEST);
  if (clock != NULL && clock->is_in_exit)
    end_exit (clock);
  if (stay != NULL)
    kp_begin_stay (stay, read_exit_code (args[0]),
                   clock != NULL ? clock->since_ns : bpf_ktime_get_ns ());
  return 0;
}

/* KVM_RUN loads the guest's FPU state first, and puts it away last. */
SEC ("raw_tp/kvm_fpu")
int
kp_on_fpu (const __u64 *args)
{
  KpThreadClock *clock = find_measured_clock ();

  if (clock != NULL)
    enter_phase (clock, args[0] ? KP_STATE_KVM : KP_STATE_RUNNING);
  return 0;
}

/* A halt has ended. KVM has timed the polling that it began with, which so far counts as KVM's. */
SEC ("raw_tp/kvm_vcpu_wakeup")
int
kp_on_halt_end (void *context)
{
  KpThreadClock *clock = find_measured_clock ();
  __u64 polled_ns, moved_ns;
  struct kvm_vcpu___sched *vcpu;

  if (clock == NULL)
    return 0;
  vcpu = find_loaded_vcpu ((void *) bpf_get_current_task ());
  if (vcpu == NULL)
    return 0;
  enter_phase (clock, KP_STATE_KVM);

  polled_ns = read_polled_ns (vcpu);
  moved_ns = clock->polled_ns != 0 ? polled_ns - clock->polled_ns : 0;
  if (moved_ns > clock->exit_ns)
    moved_ns = clock->exit_ns;
  if (moved_ns > clock->ns[KP_STATE_KVM])
    moved_ns = clock->ns[KP_STATE_KVM];
  clock->polled_ns = polled_ns;
  clock->exit_ns -= moved_ns;
  clock->ns[KP_STATE_KVM] -= moved_ns;
  clock->ns[KP_STATE_POLLING] += moved_ns;
  return 0;
}

/* An exit that emulates several accesses goes by its first. */
static __always_inline int
note_access (KpExitAccess access, __u64 address)
{
  KpThreadClock *clock = find_measured_clock ();

  if (clock != NULL && clock->place.access == KP_ACCESS_NONE) {
    clock->place.access = access;
    clock->place.address = address;
  }
  return 0;
}

SEC ("raw_tp/kvm_msr")
int
kp_on_msr (const __u64 *args)
{
  return note_access (KP_ACCESS_MSR, (__u32) args[1]);
}

SEC ("raw_tp/kvm_pio")
int
kp_on_port (const __u64 *args)
{
  return note_access (KP_ACCESS_PORT, (__u32) args[1]);
}

SEC ("raw_tp/kvm_mmio")
int
kp_on_mmio (const __u64 *args)
{
  return note_access (KP_ACCESS_MMIO, args[2]);
}

SEC ("raw_tp/kvm_fast_mmio")
int
kp_on_fast_mmio (const __u64 *args)
{
  return note_access (KP_ACCESS_MMIO, args[0]);
}
