/* Takes the submitters of some requests to the disks that have no host I/O to be timed, such as
 * those on a network. At an interrupt, each request in flight has the same chance. */
#include "host/collect/bpf/disks-abi.h"
#include "host/collect/bpf/inquiry.bpf.h"
#include "host/collect/bpf/interrupts.bpf.h"

#define CAPTURES_PER_WINDOW 8

char kp_license[] SEC ("license") = "Dual MIT/GPL";

typedef struct _KpDraw {
  KpInquiry inquiry;
  __u8 untimed[KP_MAX_GUEST_DISKS];
  __u32 n_requests;
  __u32 disk; /* The guest's number for that of the best request. */
  __u64 n_cpus_done;
  KpDiskStats ended;
} KpDraw;

MAP (kp_draws, PERCPU_ARRAY, 1, __u32, KpDraw);
MAP (kp_guest_captures, PERF_EVENT_ARRAY, 0, __u32, __u32);

int kp_draw_step (KpDraw *draw);

/* Returns: whether there is more to do. */
__noinline int
kp_draw_step (KpDraw *draw)
{
  const KpGuestLayout *layout = kp_get_layout ();
  KpRequestSearch *search;
  KpScanStep step;

  if (layout == NULL || draw == NULL)
    return false;
  search = &draw->inquiry.search;
  if (search->scan.disk < search->scan.end_disk &&
      draw->untimed[search->scan.disk % KP_MAX_GUEST_DISKS] == 0) {
    search->scan.disk++;
    return true;
  }
  step = kp_scan_step (&search->scan, &layout->block, &search->peeker);
  if (step == KP_SCAN_HAS_ONE && bpf_get_prandom_u32 () % ++draw->n_requests == 0) {
    search->best.request = search->scan.request;
    draw->disk = search->scan.disk;
  }
  if (step != KP_SCAN_DONE)
    return true;

  if (draw->n_requests == 0 || draw->n_cpus_done >= layout->block.n_cpus)
    return false;
  kp_add_stats (&search->peeker, &draw->ended,
                kp_peek_cpu_base (&search->peeker, &layout->block, draw->n_cpus_done++) +
                    layout->block.disks[draw->disk % KP_MAX_GUEST_DISKS].stats_gva);
  return true;
}

KP_DEFINE_LOOP (kp_draw, kp_draw_step, KpDraw)

static __always_inline bool
draw_request (KpDraw *draw, const KpGuestDisks *disks)
{
  KpRequestSearch *search = &draw->inquiry.search;
  const KpGuestLayout *layout = kp_peeker_init (&search->peeker);

  if (layout == NULL || layout->submitter.pages_gva == 0)
    return false;
  __builtin_memcpy (draw->untimed, disks->untimed, sizeof draw->untimed);
  __builtin_memset (&search->scan, 0, sizeof search->scan);
  __builtin_memset (&search->best, 0, sizeof search->best);
  __builtin_memset (&draw->ended, 0, sizeof draw->ended);
  search->scan.end_disk = layout->block.n_disks;
  draw->n_requests = draw->n_cpus_done = 0;
  return kp_draw (draw) && draw->n_requests > 0;
}

SEC (INTERRUPT_HOOK)
int
kp_on_completion (void *context)
{
  const __u32 *slot = find_own_slot ();
  KpVmState *vm = slot != NULL ? get_vm (*slot) : NULL;
  KpDraw *draw = get_only (&kp_draws);
  KpScratch *scratch = kp_get_scratch ();
  KpGuestCapture *capture;
  bool has_submitter;
  __u64 used, group;

  if (vm == NULL || draw == NULL || scratch == NULL ||
      pick_interrupt (&vm->guest_disks.submitter_rate, CAPTURES_PER_WINDOW) == 0 ||
      !draw_request (draw, &vm->guest_disks))
    return 0;
  kp_begin_submitter (scratch);
  has_submitter = inquire (&draw->inquiry, &vm->guest_disks);

  used = get_snapshot_size (scratch);
  if (used != scratch->header.size)
    return 0;
  capture = (void *) (scratch->bytes + used);
  capture->disk = draw->untimed[draw->disk % KP_MAX_GUEST_DISKS] - 1;
  capture->op = draw->inquiry.search.best.request.op;
  capture->position = draw->inquiry.search.best.request.position;
  capture->has_submitter = has_submitter;
  group = kp_get_stat_group (kp_disk_op_get_whole (capture->op));
  capture->ended_ns = draw->ended.time_ns[group];
  capture->n_ended = draw->ended.count[group];
  bpf_perf_event_output (context, &kp_guest_captures, BPF_F_CURRENT_CPU, scratch,
                         used + sizeof *capture);
  return 0;
}
