#include "src/analysis/findings/disk-case.h"

#include "src/analysis/findings/guest-case.h"
#include "src/profile/range.h"

/* Beyond this share of the recording, a disk's figures are those of a stall. */
#define MOST_HELD_PERCENT 20

/* A guest's wait doesn't name its disk, so the others may have only this part of the time. */
#define MOST_ELSEWHERE_DIVISOR 10

/* Returns: what @measure gives, without the time of requests in stalls that are explained. */
static guint64
measure_between_stalls (const KpCase *self, const KpDiskUse *disk, KpDiskCost measure)
{
  const guint64 depth = kp_disk_get_asked (disk, KP_ALL_OPS).time_ns / self->duration_ns + 1;
  guint64 held_ns = 0, requests_ns = 0;

  for (guint i = 0; i < self->findings->stalls->len; i++) {
    const KpStall *stall = &g_array_index (self->findings->stalls, KpStall, i);

    if (self->is_stall_explained[i] &&
        (stall->kind == KP_STALL_DISK ? stall->disk == disk || stall->disk == NULL
                                      : stall->kind == KP_STALL_VM)) {
      held_ns += kp_span_length (stall->span);
      requests_ns += kp_span_length (stall->span) * MAX (stall->n_requests, depth);
    }
  }
  return kp_case_reaches (self, held_ns, MOST_HELD_PERCENT)
             ? 0
             : kp_excess (measure (self, disk), requests_ns);
}

const KpDiskUse *
kp_case_blame_disk (KpCase *self, KpDiskCost measure, guint percent, guint64 *cost_ns)
{
  const KpDiskUse *worst = NULL;

  *cost_ns = 0;
  for (guint i = 0; i < self->disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (self->disks, KpDiskUse, i);
    const guint64 own_ns =
        kp_disk_was_used (disk) ? measure_between_stalls (self, disk, measure) : 0;

    if (own_ns > *cost_ns && kp_case_reaches (self, own_ns, percent)) {
      *cost_ns = own_ns;
      worst = disk;
    }
  }
  if (worst != NULL)
    self->is_disk_explained[worst->number] = TRUE;
  return worst;
}

const KpDiskTime *
kp_case_get_disk_time (const KpCase *self, const KpDiskUse *disk)
{
  return &g_array_index (self->disk_times, KpDiskTime, disk->number);
}

guint64
kp_disk_count_data_writes (const KpDiskUse *disk)
{
  const guint64 n_writes = kp_disk_get_asked (disk, KP_WRITES).count;

  return disk->has_guest_side
             ? kp_excess (n_writes, kp_disk_get_asked (disk, KP_FLUSHES | KP_ZEROS).count)
             : n_writes;
}

KpLoad
kp_disk_get_extra (const KpDiskUse *disk, KpDiskOp op)
{
  const KpLoad asked = kp_disk_get_asked (disk, 1u << op),
               served = kp_disk_get_served (disk, 1u << op);
  const guint64 count = kp_excess (served.count, asked.count);

  if (!kp_disk_has_both_sides (disk))
    return (KpLoad){ 0 };
  return (KpLoad){ count, kp_excess (served.bytes, asked.bytes),
                   kp_scale_down (served.time_ns, count, served.count) };
}

guint64
kp_disk_get_overhead_ns (const KpDiskUse *disk, KpDiskOp op)
{
  const KpLoad asked = kp_disk_get_asked (disk, 1u << op),
               served = kp_disk_get_served (disk, 1u << op);
  const guint64 flush_ns = op == KP_DISK_WRITE && disk->has_guest_side
                               ? kp_disk_get_asked (disk, KP_FLUSHES).time_ns
                               : 0;

  return kp_excess (asked.time_ns,
                    flush_ns + kp_scale_down (served.time_ns, asked.bytes, served.bytes));
}

gboolean
kp_disk_writes_through (const KpDiskUse *disk)
{
  return kp_disk_fact_is (disk, "cache", "writethrough") ||
         kp_disk_fact_is (disk, "cache", "directsync");
}

guint64
kp_scale_down (guint64 time_ns, guint64 part, guint64 whole)
{
  return part < whole ? kp_pro_rata (time_ns, part, whole) : part > 0 ? time_ns : 0;
}

KpFigure
kp_figure_each (guint64 time_ns, guint64 count)
{
  return kp_figure_time (time_ns / MAX (count, 1));
}

guint64
kp_case_sum_work (const KpCase *self, KpWork work)
{
  guint64 sum_ns = 0;

  for (guint i = 0; i < self->works->len; i++)
    sum_ns += g_array_index (self->works, KpThreadWork, i).works_ns[work];
  return sum_ns;
}

static gboolean
is_work (const KpCase *vm, const KpStackTotal *total, gconstpointer work)
{
  return kp_work_of_stack (vm->selection, total) == *(const KpWork *) work;
}

KpMatch
kp_case_match_work (const KpCase *self, KpWork work)
{
  return kp_case_match_if (self, KP_EVENT_CPU, is_work, &work);
}

guint64
kp_case_weigh_work (const KpCase *self, const KpDiskUse *disk, guint ops, guint64 work_ns)
{
  const guint64 asked_ns = kp_disk_get_asked (disk, ops).time_ns;
  const guint64 queued_ns = kp_scale_down (asked_ns, work_ns, self->duration_ns);

  return disk->has_guest_side || disk->has_qemu_side ? MIN (MAX (work_ns, queued_ns), asked_ns)
                                                     : work_ns;
}

gboolean
kp_stack_total_is_request (const KpStackTotal *total, const KpDiskUse *disk, guint ops)
{
  return total->disk == disk->number && total->op < KP_N_DISK_OPS && (ops >> total->op & 1);
}

typedef struct {
  const KpDiskUse *disk;
  guint ops;
  guint flags;
} Requests;

static gboolean
is_among (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const Requests *requests = data;

  return kp_stack_total_is_request (total, requests->disk, requests->ops) &&
         (total->flags & requests->flags) == requests->flags;
}

KpMatch
kp_case_match_io (const KpCase *self, const KpDiskUse *disk, guint ops, guint flags)
{
  return kp_case_match_if (self, KP_EVENT_IO, is_among, &(Requests){ disk, ops, flags });
}

KpMatch
kp_case_match_disk_waits (const KpCase *self, const KpDiskUse *disk)
{
  const guint64 own_ns = kp_disk_get_asked (disk, KP_ALL_OPS).time_ns;
  guint64 all_ns = 0;

  for (guint i = 0; i < self->disks->len; i++)
    all_ns += kp_disk_get_asked (&g_array_index (self->disks, KpDiskUse, i), KP_ALL_OPS).time_ns;
  return all_ns - own_ns <= all_ns / MOST_ELSEWHERE_DIVISOR
             ? kp_case_match_guest_waits (self, KP_WAIT_DISK, NULL)
             : (KpMatch){ 0 };
}

KpMatch
kp_case_match_requests (const KpCase *self, const KpDiskUse *disk, guint ops, guint64 cost_ns)
{
  return kp_match_choose (kp_case_match_io (self, disk, ops, 0),
                          kp_case_match_disk_waits (self, disk), MIN (cost_ns, self->duration_ns));
}
