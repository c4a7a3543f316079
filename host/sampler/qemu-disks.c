#include "host/sampler/qemu-disks.h"

#define PATIENCE_US (2 * G_TIME_SPAN_SECOND)

typedef struct {
  char *name;
  gboolean has_baseline;
  gboolean has_news;
  gboolean is_behind;
  KpDiskCounters read[KP_N_DISK_OPS];
  KpDiskCounters written[KP_N_DISK_OPS];
} Disk;

/* The thread holds a reference, and may outlive the recording. */
struct _KpQemuDisks {
  KpDomain *domain;
  GMutex lock;
  GCond changed;
  Disk *disks;
  guint n_disks;
  guint64 n_asked;
  guint64 n_answered;
  gboolean is_closed;
};

static void
clear (gpointer data)
{
  KpQemuDisks *self = data;

  for (guint i = 0; i < self->n_disks; i++)
    g_free (self->disks[i].name);
  g_free (self->disks);
  g_cond_clear (&self->changed);
  g_mutex_clear (&self->lock);
  kp_domain_free (self->domain);
}

static gboolean
reconnect (KpQemuDisks *self)
{
  KpDomain *again = kp_domain_reconnect (self->domain);

  if (again == NULL)
    return FALSE;
  kp_domain_free (self->domain);
  self->domain = again;
  return TRUE;
}

/* Called with the lock held. */
static void
read_disk (KpQemuDisks *self, Disk *disk)
{
  KpDiskCounters counters[KP_N_DISK_OPS];
  gboolean was_read;

  g_mutex_unlock (&self->lock);
  was_read = kp_domain_read_disk (self->domain, disk->name, counters) ||
             (reconnect (self) && kp_domain_read_disk (self->domain, disk->name, counters));
  g_mutex_lock (&self->lock);
  disk->is_behind = disk->has_baseline && !was_read;
  if (!was_read)
    return;
  memcpy (disk->read, counters, sizeof counters);
  if (!disk->has_baseline)
    memcpy (disk->written, counters, sizeof counters);
  disk->has_news = disk->has_baseline;
  disk->has_baseline = TRUE;
}

static gpointer
answer (gpointer data)
{
  KpQemuDisks *self = data;

  g_mutex_lock (&self->lock);
  while (!self->is_closed) {
    const guint64 n_asked = self->n_asked;

    if (self->n_answered == n_asked) {
      g_cond_wait (&self->changed, &self->lock);
      continue;
    }
    for (guint i = 0; i < self->n_disks; i++)
      read_disk (self, &self->disks[i]);
    self->n_answered = n_asked;
    g_cond_broadcast (&self->changed);
  }
  g_mutex_unlock (&self->lock);
  g_atomic_rc_box_release_full (self, clear);
  return NULL;
}

KpQemuDisks *
kp_qemu_disks_new (KpDomain *domain, const GPtrArray *disks)
{
  KpQemuDisks *self = g_atomic_rc_box_new0 (KpQemuDisks);

  self->domain = kp_domain_ref (domain);
  g_mutex_init (&self->lock);
  g_cond_init (&self->changed);
  self->disks = g_new0 (Disk, disks->len);
  for (; self->n_disks < disks->len; self->n_disks++)
    self->disks[self->n_disks].name =
        g_strdup (((const KpDisk *) g_ptr_array_index (disks, self->n_disks))->name);
  g_thread_unref (g_thread_new ("block-stats", answer, g_atomic_rc_box_acquire (self)));
  return self;
}

void
kp_qemu_disks_free (KpQemuDisks *self)
{
  if (self == NULL)
    return;
  g_mutex_lock (&self->lock);
  self->is_closed = TRUE;
  g_cond_broadcast (&self->changed);
  g_mutex_unlock (&self->lock);
  g_atomic_rc_box_release_full (self, clear);
}

void
kp_qemu_disks_ask (KpQemuDisks *self)
{
  g_mutex_lock (&self->lock);
  self->n_asked++;
  g_cond_broadcast (&self->changed);
  g_mutex_unlock (&self->lock);
}

gboolean
kp_qemu_disks_await (KpQemuDisks *self)
{
  const gint64 deadline_us = g_get_monotonic_time () + PATIENCE_US;
  gboolean is_reachable = TRUE;

  g_mutex_lock (&self->lock);
  while (self->n_answered != self->n_asked)
    if (!g_cond_wait_until (&self->changed, &self->lock, deadline_us))
      break;
  for (guint i = 0; i < self->n_disks; i++)
    is_reachable &= !self->disks[i].is_behind;
  g_mutex_unlock (&self->lock);
  return is_reachable;
}

static void
write_gain (KpWriter *writer, Disk *disk, KpDiskOp op)
{
  const KpDiskCounters *read = &disk->read[op];
  KpDiskCounters *written = &disk->written[op];
  const guint64 count = kp_take_gain (read->count, &written->count);

  kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_QEMU_TIME, disk->name, op },
                       &(KpHistogram){ count, kp_take_gain (read->time_ns, &written->time_ns) });
  kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_QEMU_SIZE, disk->name, op },
                       &(KpHistogram){ count, kp_take_gain (read->bytes, &written->bytes) });
}

void
kp_qemu_disks_write (KpQemuDisks *self, KpWriter *writer)
{
  g_mutex_lock (&self->lock);
  for (Disk *disk = self->disks; disk < self->disks + self->n_disks; disk++) {
    for (guint op = 0; op < KP_N_DISK_OPS && disk->has_news; op++)
      write_gain (writer, disk, op);
    disk->has_news = FALSE;
  }
  g_mutex_unlock (&self->lock);
}
