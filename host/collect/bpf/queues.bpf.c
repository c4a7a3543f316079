/* Copies what the guest's disks have in flight, and their counters, at pairs of interrupts. The
 * reader works out single requests' latencies from those. */
#include "host/collect/bpf/interrupts.bpf.h"

/* A guest with many queues, requests or CPUs is looked at less often. */
#define PAIRS_PER_WINDOW 8
#define STEPS_PER_WINDOW 2048

char kp_license[] SEC ("license") = "Dual MIT/GPL";

typedef struct _KpLook {
  KpPeeker peeker;
  KpQueueScan scan;
  __u32 disk;
  __u32 is_follow_up; /* Its counters are wanted even if it has no request. */
  __u32 n_cpus_done;
  __u32 n_steps;
  KpQueueSight sight;
} KpLook;

MAP (kp_looks, PERCPU_ARRAY, 1, __u32, KpLook);
MAP (kp_sights, PERF_EVENT_ARRAY, 0, __u32, __u32);

int kp_look_step (KpLook *look);
int kp_look_at_disk (KpLook *look, __u32 disk, __u64 in_sight);

/* Returns: whether there is more to do. */
__noinline int
kp_look_step (KpLook *look)
{
  const KpGuestLayout *layout = kp_get_layout ();
  KpScanStep step;
  __u64 index;

  if (layout == NULL || look == NULL)
    return false;
  look->n_steps++;
  step = kp_scan_step (&look->scan, &layout->block, &look->peeker);
  index = look->sight.n_requests;
  barrier_var (index);
  if (step == KP_SCAN_HAS_ONE && index < KP_MAX_SEEN_REQUESTS) {
    look->sight.requests[index] = (KpSeenRequest){ look->scan.request.start_ns,
                                                   look->scan.request.size, look->scan.request.op };
    look->sight.n_requests++;
  }
  if (step != KP_SCAN_DONE)
    return true;

  if (look->n_cpus_done >= layout->block.n_cpus || (index == 0 && !look->is_follow_up))
    return false;
  kp_add_stats (&look->peeker, &look->sight.ended,
                kp_peek_cpu_base (&look->peeker, &layout->block, look->n_cpus_done++) +
                    layout->block.disks[look->disk % KP_MAX_GUEST_DISKS].stats_gva);
  return true;
}

KP_DEFINE_LOOP (kp_look, kp_look_step, KpLook)

/* Returns: whether there is a sight to be sent. */
__noinline int
kp_look_at_disk (KpLook *look, __u32 disk, __u64 in_sight)
{
  const KpGuestLayout *layout = kp_get_layout ();

  if (layout == NULL || look == NULL)
    return false;
  look->disk = disk;
  look->is_follow_up = in_sight >> disk & 1;
  if (look->sight.stride == 0 && !look->is_follow_up)
    return false;
  __builtin_memset (&look->scan, 0, sizeof look->scan);
  __builtin_memset (&look->sight.ended, 0, sizeof look->sight.ended);
  look->scan.disk = disk;
  look->scan.end_disk = disk + 1;
  look->sight.queue_gva = layout->block.disks[disk % KP_MAX_GUEST_DISKS].queue_gva;
  look->sight.n_requests = look->n_cpus_done = 0;
  return kp_look (look) && look->n_cpus_done > 0;
}

static __always_inline void
send_sight (void *context, KpQueueSight *sight)
{
  __u64 size = offsetof (KpQueueSight, requests) + sight->n_requests * sizeof (KpSeenRequest);

  barrier_var (size);
  if (size <= sizeof *sight)
    bpf_perf_event_output (context, &kp_sights, BPF_F_CURRENT_CPU, sight, size);
}

SEC (INTERRUPT_HOOK)
int
kp_on_interrupt (void *context)
{
  const __u32 *slot = find_own_slot ();
  KpVmState *vm = slot != NULL ? get_vm (*slot) : NULL;
  KpLook *look = get_only (&kp_looks);
  const KpGuestLayout *layout;
  __u64 in_sight, n_wanted;
  KpGuestDisks *disks;

  if (vm == NULL || look == NULL)
    return 0;
  disks = &vm->guest_disks;
  n_wanted =
      1 + STEPS_PER_WINDOW / (disks->n_sight_steps + STEPS_PER_WINDOW / PAIRS_PER_WINDOW + 1);
  look->sight.serial = ++disks->n_interrupts;
  look->sight.stride = pick_interrupt (&disks->sight_rate, n_wanted);
  in_sight = disks->in_sight;
  if ((look->sight.stride == 0 && in_sight == 0) ||
      (layout = kp_peeker_init (&look->peeker)) == NULL)
    return 0;

  disks->in_sight = look->n_steps = 0;
  for (__u32 disk = 0; disk < KP_MAX_GUEST_DISKS && disk < layout->block.n_disks; disk++) {
    if (look->n_steps < 8 * STEPS_PER_WINDOW && kp_look_at_disk (look, disk, in_sight)) {
      disks->in_sight |= (__u64) (look->sight.stride != 0 && look->sight.n_requests != 0) << disk;
      send_sight (context, &look->sight);
    }
  }
  if (look->sight.stride != 0)
    disks->n_sight_steps = look->n_steps;
  return 0;
}
