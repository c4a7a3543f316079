#include "kvm/reader/disk-meter.h"

#include <string.h>

#include "kvm/reader/latencies.h"
#include "src/base/compare.h"
#include "src/base/time.h"

#define MAX_SIGHTS 4096

/* So many requests that leave no trace in the counters show that those are switched off. */
#define LEAST_UNCOUNTED 4

typedef struct {
  guint64 id;
  KpDiskStats paid;      /* Its times take in the requests in flight. */
  KpQueueSight *pending; /* (nullable): the first of a pair. */
  guint n_uncounted;
  gboolean is_suspect; /* Of having no counters, since the last poll. */
} Disk;

struct _KpDiskMeter {
  KpMachine machine;
  KpTracker *tracker;
  KpLink *link;
  GPtrArray *sights; /* CPUs have their own rings, so these may be out of order. */
  Disk *disks[KP_MAX_GUEST_DISKS];
  gboolean has_polled;
  gboolean is_boot_new; /* Its kernel has come since the first poll, with counters from zero. */
  const KpKernel *kernel;
  guint32 boot;
  guint64 highest_id; /* Of the disks that have been read, in this boot. */

  guint64 tick_ns;      /* The guest's last, on its clock, */
  guint64 tick_seen_ns; /* and when that was first seen. */
};

static void
disk_free (Disk *disk)
{
  g_free (disk->pending);
  g_free (disk);
}

KpDiskMeter *
kp_disk_meter_new (const KpMachine *machine, KpTracker *tracker, KpLink *link)
{
  KpDiskMeter *self = g_new (KpDiskMeter, 1);

  *self = (KpDiskMeter){ *machine, tracker, link, g_ptr_array_new_with_free_func (g_free) };
  return self;
}

static void
forget_disks (KpDiskMeter *self)
{
  for (guint i = 0; i < KP_MAX_GUEST_DISKS; i++)
    g_clear_pointer (&self->disks[i], disk_free);
}

void
kp_disk_meter_free (KpDiskMeter *self)
{
  if (self == NULL)
    return;
  forget_disks (self);
  g_ptr_array_unref (self->sights);
  g_free (self);
}

static gsize
measure_sight (guint64 n_requests)
{
  return offsetof (KpQueueSight, requests) + n_requests * sizeof (KpSeenRequest);
}

void
kp_disk_meter_add_sight (KpDiskMeter *self, const guint8 *bytes, gsize size)
{
  KpCursor cursor = kp_cursor (bytes, size);
  KpQueueSight sight;

  if (self->sights->len < MAX_SIGHTS &&
      kp_cursor_read_copy (&cursor, &sight, measure_sight (0), NULL) &&
      sight.n_requests <= KP_MAX_SEEN_REQUESTS && measure_sight (sight.n_requests) <= size)
    g_ptr_array_add (self->sights, g_memdup2 (bytes, measure_sight (sight.n_requests)));
}

static guint64
count_ended (const KpDiskStats *stats)
{
  guint64 count = 0;

  for (guint group = 0; group < KP_N_STAT_GROUPS; group++)
    count += stats->count[group];
  return count;
}

static void
end_pair (Disk *disk, const KpQueueSight *after, KpDiskReading *reading)
{
  const guint n_gone = kp_latencies_sample (disk->pending, after, reading->ops);

  if (count_ended (&after->ended) == count_ended (&disk->pending->ended))
    disk->n_uncounted += n_gone;
}

/* The last interrupt of a burst has no next, so the poll's own sight stands in. */
static void
sample_latencies (const KpDiskMeter *self, Disk *disk, const KpQueueSight *now,
                  KpDiskReading *reading)
{
  for (guint i = 0; i < self->sights->len; i++) {
    const KpQueueSight *sight = self->sights->pdata[i];

    if (sight->queue_gva != now->queue_gva)
      continue;
    if (disk->pending != NULL && sight->serial == disk->pending->serial + 1)
      end_pair (disk, sight, reading);
    g_clear_pointer (&disk->pending, g_free);
    if (sight->stride > 0)
      disk->pending = g_memdup2 (sight, measure_sight (sight->n_requests));
  }
  if (disk->pending != NULL && now->n_requests == 0 &&
      count_ended (&now->ended) - count_ended (&disk->pending->ended) <=
          2 * disk->pending->n_requests) {
    end_pair (disk, now, reading);
    g_clear_pointer (&disk->pending, g_free);
  }
}

static guint64
take_gain (guint64 total, __u64 *paid)
{
  const guint64 gain = MAX (total, *paid) - *paid;

  *paid = total;
  return gain;
}

/* Returns: @now's counters, with the ages of its requests added to their times. */
static KpDiskStats
take_open_requests (const KpQueueSight *now, guint64 now_ns, KpDiskReading *reading)
{
  KpDiskStats totals = now->ended;

  for (const KpSeenRequest *one = now->requests; one < now->requests + now->n_requests; one++) {
    const guint64 age_ns = one->start_ns != 0 ? now_ns - MIN (now_ns, one->start_ns) : 0;
    KpOpReading *op = &reading->ops[one->op];

    op->n_open++;
    op->oldest_ns = MAX (op->oldest_ns, age_ns);
    totals.time_ns[kp_get_stat_group (one->op)] += age_ns;
    if (one->op == KP_DISK_FLUSH)
      totals.time_ns[kp_get_stat_group (KP_DISK_WRITE)] += age_ns;
  }
  return totals;
}

static void
take_gains (Disk *disk, const KpQueueSight *now, guint64 now_ns, KpDiskReading *reading)
{
  const KpDiskStats totals = take_open_requests (now, now_ns, reading);

  /* Requests that end during a look are counted only at the next. */
  if (count_ended (&totals) != count_ended (&disk->paid))
    disk->n_uncounted = 0;
  reading->is_uncounted = disk->is_suspect && disk->n_uncounted >= LEAST_UNCOUNTED;
  disk->is_suspect = disk->n_uncounted >= LEAST_UNCOUNTED;
  reading->is_idle = now->n_requests == 0 && memcmp (&totals, &disk->paid, sizeof totals) == 0 &&
                     reading->ops[KP_DISK_ZERO].size.count == 0;
  for (KpDiskOp kind = 0; kind < KP_DISK_ZERO; kind++) {
    const guint group = kp_get_stat_group (kind);
    KpOpReading *op = &reading->ops[kind];

    op->ended_ns = now->ended.time_ns[group];
    op->n_ended = now->ended.count[group];
    op->latency.count = op->size.count = take_gain (totals.count[group], &disk->paid.count[group]);
    op->latency.sum = take_gain (totals.time_ns[group], &disk->paid.time_ns[group]);
    op->size.sum = take_gain (totals.sectors[group], &disk->paid.sectors[group]) << KP_SECTOR_SHIFT;
  }
}

/* One that was only out of sight for a while must not bring all its past with it. */
static gboolean
is_fresh (const KpDiskMeter *self, const KpGuestDisk *disk)
{
  return self->has_polled && disk->id > self->highest_id && (disk->is_new || self->is_boot_new);
}

/* Returns: the disk's id if it was read, or else 0. */
static guint64
read_disk (KpDiskMeter *self, KpDiskList *list, guint index, guint64 now_ns)
{
  const KpGuestDisk *found = kp_disk_list_get (list, index);
  g_autofree KpDiskReading *reading = NULL;
  Disk **disk = &self->disks[index];
  KpQueueSight now;

  if (*disk != NULL && (found == NULL || found->id != (*disk)->id))
    g_clear_pointer (disk, disk_free);
  if (found == NULL || !kp_disk_list_look (list, index, &now))
    return 0;

  reading = g_new0 (KpDiskReading, 1);
  if (*disk == NULL) {
    *disk = g_memdup2 (&(Disk){ found->id }, sizeof (Disk));
    if (!is_fresh (self, found))
      (*disk)->paid = take_open_requests (&now, now_ns, reading);
  }
  *reading = (KpDiskReading){ index, found->address,
                              kp_kernel_get_layout (self->kernel)->submitter.pages_gva != 0 };
  sample_latencies (self, *disk, &now, reading);
  take_gains (*disk, &now, now_ns, reading);
  kp_message_queue_disk (self->link, reading);
  return found->id;
}

/* A guest that does nothing but wait has no ticks. Returns: about its time, and rather less. */
static guint64
follow_clock (KpDiskMeter *self, guint64 tick_ns)
{
  if (tick_ns != self->tick_ns) {
    self->tick_ns = tick_ns;
    self->tick_seen_ns = kp_now_ns ();
  }
  return tick_ns != 0 ? tick_ns + (kp_now_ns () - self->tick_seen_ns) : 0;
}

static int
compare_sights (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpQueueSight *const *) right)->serial,
                             (*(KpQueueSight *const *) left)->serial);
}

static void
read_disks (KpDiskMeter *self, KpDiskList *list)
{
  const guint64 now_ns = follow_clock (self, kp_disk_list_read_clock (list));
  guint64 highest_id = self->highest_id;

  g_ptr_array_sort (self->sights, compare_sights);
  for (guint i = 0; i < KP_MAX_GUEST_DISKS; i++) {
    const guint64 id = read_disk (self, list, i, now_ns);

    highest_id = MAX (highest_id, id);
  }
  self->highest_id = highest_id;
}

gboolean
kp_disk_meter_poll (KpDiskMeter *self)
{
  KpKernel *kernel = kp_tracker_get_kernel (self->tracker);
  const guint32 boot = kp_tracker_count_reboots (self->tracker);
  KpDiskList *list;

  /* After a reset, the old kernel's memory is anyone's. */
  if (kernel != NULL && self->machine.get_marks (self->machine.data).syscall_entry_gva !=
                            kp_tracker_get_syscall_entry (self->tracker))
    return FALSE;
  if (kernel != self->kernel || boot != self->boot) {
    forget_disks (self);
    self->kernel = kernel;
    self->boot = boot;
    self->is_boot_new = self->has_polled;
    self->highest_id = 0;
  }
  list = kernel != NULL ? kp_kernel_refresh_disks (kernel) : NULL;
  if (list != NULL)
    read_disks (self, list);
  g_ptr_array_set_size (self->sights, 0);
  self->has_polled = TRUE;
  kp_link_queue (self->link, KP_MESSAGE_POLLED, NULL);
  return TRUE;
}
