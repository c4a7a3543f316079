#include "host/sampler/qemu-disks.h"

#include "src/base/io.h"

typedef struct {
  char *name;
  gboolean was_read;
  KpDiskCounters counters[KP_N_DISK_OPS];
} Disk;

/* The thread holds a reference, and may outlive the recording. */
struct _KpQemuDisks {
  KpDomain *domain;
  GMutex lock;
  GCond answered;
  Disk *disks;
  guint n_disks;
  guint n_answered; /* Those disks are no longer the thread's. */
  gint64 deadline_us;
};

static void
clear (gpointer data)
{
  KpQemuDisks *self = data;

  for (guint i = 0; i < self->n_disks; i++)
    g_free (self->disks[i].name);
  g_free (self->disks);
  g_cond_clear (&self->answered);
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

static gboolean
read_disk (KpQemuDisks *self, Disk *disk)
{
  return kp_domain_read_disk (self->domain, disk->name, disk->counters) ||
         (reconnect (self) && kp_domain_read_disk (self->domain, disk->name, disk->counters));
}

static gpointer
answer (gpointer data)
{
  KpQemuDisks *self = data;

  for (guint i = 0; i < self->n_disks && g_get_monotonic_time () < self->deadline_us; i++) {
    self->disks[i].was_read = read_disk (self, &self->disks[i]);
    g_mutex_lock (&self->lock);
    self->n_answered += g_get_monotonic_time () < self->deadline_us;
    g_cond_signal (&self->answered);
    g_mutex_unlock (&self->lock);
  }
  kp_qemu_disks_free (self);
  return NULL;
}

KpQemuDisks *
kp_qemu_disks_ask (KpDomain *domain, const GPtrArray *disks, int patience_ms)
{
  KpQemuDisks *self = g_atomic_rc_box_new0 (KpQemuDisks);

  self->domain = kp_domain_ref (domain);
  self->deadline_us = kp_deadline_after (patience_ms);
  g_mutex_init (&self->lock);
  g_cond_init (&self->answered);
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
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

guint
kp_qemu_disks_await (KpQemuDisks *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  while (self->n_answered < self->n_disks)
    if (!g_cond_wait_until (&self->answered, &self->lock, self->deadline_us))
      break;
  return self->n_answered;
}

static void
write_gain (KpWriter *writer, const Disk *first, const Disk *last, KpDiskOp op)
{
  const KpDiskCounters *to = &last->counters[op];
  KpDiskCounters from = first->counters[op];
  const guint64 count = kp_take_gain (to->count, &from.count);

  kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_QEMU_TIME, last->name, op },
                       &(KpHistogram){ count, kp_take_gain (to->time_ns, &from.time_ns) });
  kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_QEMU_SIZE, last->name, op },
                       &(KpHistogram){ count, kp_take_gain (to->bytes, &from.bytes) });
}

gboolean
kp_qemu_disks_write (KpQemuDisks *first, KpQemuDisks *last, KpWriter *writer)
{
  const guint n_first = kp_qemu_disks_await (first), n_last = kp_qemu_disks_await (last);
  gboolean is_whole = MIN (n_first, n_last) == last->n_disks;

  for (guint i = 0; i < MIN (n_first, n_last); i++) {
    const Disk *before = &first->disks[i], *after = &last->disks[i];

    /* An empty drive has no counts at either end. */
    is_whole &= before->was_read == after->was_read;
    for (guint op = 0; op < KP_N_DISK_OPS && before->was_read && after->was_read; op++)
      write_gain (writer, before, after, op);
  }
  return is_whole;
}
