/* Follows a vCPU into and out of its guest, and sums up its exits without sending a record. */
#pragma once

#include "host/sampler/bpf/clock.bpf.h"
#include "kvm/bpf/vcpu.bpf.h"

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

__u32 kp_isa;
__u32 kp_exits_epoch; /* Grows while these programs are detached. */
__u64 kp_n_lost_exits;

static const KpExitTotal no_exits;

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
  __u64 bucket = kp_histogram_bucket (clock->exit_ns);
  KpExitSite *site;

  barrier_var (bucket);
  if (total != NULL && bucket < KP_HISTOGRAM_BUCKETS) {
    total->total_ns += clock->exit_ns;
    total->buckets[bucket]++;
  }
  if (is_host_interrupt (clock->exit.code))
    return;

  site = bpf_map_lookup_elem (&kp_exit_sites, &clock->exit);
  if (site == NULL) {
    bpf_map_update_elem (&kp_exit_sites, &clock->exit, &(KpExitSite){ 0 }, BPF_NOEXIST);
    site = bpf_map_lookup_elem (&kp_exit_sites, &clock->exit);
  }
  if (site != NULL) {
    __sync_fetch_and_add (&site->count, 1);
    __sync_fetch_and_add (&site->total_ns, clock->exit_ns);
  }
}

/* The formatted event, unlike the raw one, makes KVM fetch RIP from an Intel CPU, and its layout
 * comes from the running kernel's BTF. */
SEC ("tracepoint/kvm/kvm_exit")
int
kp_on_exit (const struct trace_event_raw_kvm_exit *event)
{
  KpThreadClock *clock = find_own_clock ();
  KpExitTotal *total;
  __s64 ip;

  /* Returning 0 would hide the event from perf and from everyone else. */
  if (clock == NULL)
    return 1;
  enter_phase (clock, KP_STATE_KVM);
  if (kp_isa == 0)
    kp_isa = event->isa;

  ip = (__s64) event->guest_rip;
  clock->exit = (KpExitSiteKey){ .code = event->exit_reason, .guest_ip = ip < 0 ? ip : 0 };
  clock->exit_ns = 0;
  clock->is_in_exit = true;
  clock->exit_epoch = kp_exits_epoch;
  total = find_exit_total (clock->exit.code);
  if (total != NULL)
    total->count++;
  else
    __sync_fetch_and_add (&kp_n_lost_exits, 1);
  return 1;
}

SEC ("raw_tp/kvm_entry")
int
kp_on_entry (void *context)
{
  KpThreadClock *clock = find_own_clock ();

  if (clock == NULL)
    return 0;
  enter_phase (clock, KP_STATE_GUEST);
  if (clock->is_in_exit && clock->exit_epoch == kp_exits_epoch)
    end_exit (clock);
  clock->is_in_exit = false;
  return 0;
}

/* KVM_RUN loads the guest's FPU state first, and puts it away last. */
SEC ("raw_tp/kvm_fpu")
int
kp_on_fpu (const __u64 *args)
{
  KpThreadClock *clock = find_own_clock ();

  if (clock != NULL)
    enter_phase (clock, args[0] ? KP_STATE_KVM : KP_STATE_RUNNING);
  return 0;
}

/* A halt has ended. KVM has timed the polling that it began with, which so far counts as KVM's. */
SEC ("raw_tp/kvm_vcpu_wakeup")
int
kp_on_halt_end (void *context)
{
  KpThreadClock *clock = find_own_clock ();
  __u64 polled_ns, moved_ns;
  struct kvm_vcpu___sched *vcpu;

  if (clock == NULL)
    return 0;
  vcpu = find_loaded_vcpu ((void *) bpf_get_current_task ());
  if (vcpu == NULL)
    return 0;
  enter_phase (clock, KP_STATE_KVM);

  /* The 1 tells a total of zero from one that was never read. */
  polled_ns = 1 + BPF_CORE_READ (vcpu, stat.generic.halt_poll_success_ns) +
              BPF_CORE_READ (vcpu, stat.generic.halt_poll_fail_ns);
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
  KpThreadClock *clock = find_own_clock ();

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
