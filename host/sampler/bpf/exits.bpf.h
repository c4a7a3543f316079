/* Follows a vCPU into and out of its guest, and sums up its exits without sending a record.
 *
 * In a storm only short windows are measured, each from one exit that is picked at random to the
 * next. Outside them, every program returns at once. */
#pragma once

#include "host/sampler/bpf/clock.bpf.h"
#include "kvm/probe/bpf/vcpu.bpf.h"

/* The loader sizes this for the VM. */
struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, 1);
  __type (key, KpExitKey);
  __type (value, KpExitTotal);
} kp_exits SEC (".maps");

struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, KP_MAX_EXIT_SITES);
  __type (key, KpExitSiteKey);
  __type (value, KpExitSite);
} kp_exit_sites SEC (".maps");

typedef struct {
  int n_exits_to_go;
  bool is_open;
} Window;

struct {
  __uint (type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, Window);
} kp_windows SEC (".maps");

/* An exit that stalls is no sign that those around it did. */
#define MAX_WEIGHTED_NS 100000000ull

__u32 kp_isa;
__u32 kp_exit_stride; /* One exit in this many is measured; 0 for all. */
__u64 kp_n_lost_exits;

static const KpExitTotal no_exits;

static __always_inline Window *
get_window (void)
{
  const __u32 only = 0;

  return bpf_map_lookup_elem (&kp_windows, &only);
}

static __always_inline KpThreadClock *
find_measured_clock (void)
{
  const Window *window = kp_exit_stride != 0 ? get_window () : NULL;

  return window == NULL || window->is_open ? find_own_clock () : NULL;
}

/* A vCPU takes its window with it to whichever CPU it runs on next. */
static __always_inline void
resume_window (const KpThreadClock *clock)
{
  Window *window = kp_exit_stride != 0 ? get_window () : NULL;

  if (window != NULL)
    window->is_open = clock->phase != KP_STATE_UNSPLIT;
}

static __always_inline __u64
keep_if_kernel (__u64 ip)
{
  return (__s64) ip < 0 ? ip : 0;
}

static __always_inline __u64
read_guest_ip (const KpThreadClock *clock)
{
  __u64 ip;

  return kp_read_ip ((void *) clock->vcpu, &ip) & 1 << KP_KVM_RIP ? keep_if_kernel (ip)
                                                                  : KP_UNKNOWN_IP;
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
    return code == 1 || code == 52;    /* An interrupt; the preemption timer. */
  return code == 0x60 || code == 0x61; /* An interrupt; an NMI. */
}

static __always_inline KpExitTotal *
find_exit_total (__u32 code)
{
  const KpExitKey key = { bpf_get_current_pid_tgid (), code };
  KpExitTotal *total = bpf_map_lookup_elem (&kp_exits, &key);

  if (total != NULL)
    return total;
  bpf_map_update_elem (&kp_exits, &key, &no_exits, BPF_NOEXIST);
  return bpf_map_lookup_elem (&kp_exits, &key);
}

static __always_inline void
end_exit (KpThreadClock *clock)
{
  KpExitTotal *total = find_exit_total (clock->exit.code);
  const __u64 most_ns = clock->exit_ns > MAX_WEIGHTED_NS ? clock->exit_ns : MAX_WEIGHTED_NS;
  __u64 time_ns = clock->exit_ns * clock->exit_weight;
  __u64 bucket = kp_histogram_bucket (clock->exit_ns);
  KpExitSite *site;

  if (time_ns > most_ns)
    time_ns = most_ns;
  barrier_var (bucket);
  if (total != NULL && bucket < KP_HISTOGRAM_BUCKETS) {
    total->total_ns += time_ns;
    total->buckets[bucket] += clock->exit_weight;
  }
  if (is_host_interrupt (clock->exit.code))
    return;

  /* KVM has read RIP by now if it has emulated an instruction. */
  if (clock->exit.guest_ip == KP_UNKNOWN_IP)
    clock->exit.guest_ip = read_guest_ip (clock);
  site = bpf_map_lookup_elem (&kp_exit_sites, &clock->exit);
  if (site == NULL) {
    bpf_map_update_elem (&kp_exit_sites, &clock->exit, &(KpExitSite){ 0 }, BPF_NOEXIST);
    site = bpf_map_lookup_elem (&kp_exit_sites, &clock->exit);
  }
  if (site != NULL) {
    __sync_fetch_and_add (&site->count, clock->exit_weight);
    __sync_fetch_and_add (&site->total_ns, time_ns);
  }
}

static __always_inline void
begin_exit (KpThreadClock *clock, __u32 code, __u64 guest_ip, __u32 weight)
{
  KpExitTotal *total = find_exit_total (code);

  clock->exit = (KpExitSiteKey){ .code = code, .guest_ip = guest_ip };
  clock->exit_ns = 0;
  clock->is_in_exit = true;
  clock->exit_weight = weight;
  if (total != NULL)
    total->count += weight;
  else
    __sync_fetch_and_add (&kp_n_lost_exits, weight);
}

static __always_inline void
remember_vcpu (KpThreadClock *clock)
{
  if (clock->vcpu == 0)
    clock->vcpu = (__u64) find_loaded_vcpu ((void *) bpf_get_current_task ());
}

/* The formatted event, unlike the raw one, makes KVM fetch RIP from an Intel CPU, and its layout
 * comes from the running kernel's BTF. That is dear, so it is detached in a storm. */
SEC ("tracepoint/kvm/kvm_exit")
int
kp_on_exit (const struct trace_event_raw_kvm_exit *event)
{
  KpThreadClock *clock = kp_exit_stride == 0 ? find_own_clock () : NULL;

  /* Returning 0 would hide the event from perf and from everyone else. */
  if (clock == NULL)
    return 1;
  enter_phase (clock, KP_STATE_KVM);
  if (kp_isa == 0)
    kp_isa = event->isa;
  remember_vcpu (clock);
  begin_exit (clock, event->exit_reason, keep_if_kernel (event->guest_rip), 1);
  return 1;
}

/* Takes its place in a storm. The gaps are random, so as not to beat with a guest's loop. */
SEC ("raw_tp/kvm_exit")
int
kp_on_storm_exit (void *context)
{
  const __u32 stride = kp_exit_stride;
  Window *window = stride != 0 ? get_window () : NULL;
  KpThreadClock *clock;

  if (window == NULL || (--window->n_exits_to_go > 0 && !window->is_open))
    return 0;
  clock = find_own_clock ();
  window->is_open = window->n_exits_to_go <= 0 && clock != NULL;
  if (window->n_exits_to_go <= 0)
    window->n_exits_to_go = (int) (1 + bpf_get_prandom_u32 () % (2 * stride - 1));
  if (clock == NULL)
    return 0;

  clock->is_in_exit = false;
  enter_phase (clock, window->is_open ? KP_STATE_KVM : KP_STATE_UNSPLIT);
  if (!window->is_open)
    return 0;
  remember_vcpu (clock);
  clock->polled_ns = read_polled_ns ((void *) clock->vcpu);
  begin_exit (clock, kp_read_exit_code (&(KpProbedVm){ .isa = kp_isa }, (void *) clock->vcpu),
              read_guest_ip (clock), stride);
  return 0;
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
  return 0;
}

SEC ("raw_tp/kvm_entry")
int
kp_on_entry (void *context)
{
  KpThreadClock *clock = find_measured_clock ();

  if (clock == NULL)
    return 0;
  enter_phase (clock, KP_STATE_GUEST);
  if (clock->is_in_exit)
    end_exit (clock);
  clock->is_in_exit = false;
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

  if (clock != NULL && clock->exit.access == KP_ACCESS_NONE) {
    clock->exit.access = access;
    clock->exit.address = address;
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
