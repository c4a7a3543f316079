#include "host/collect/movers.h"

struct _KpMovers {
  KpProbe *probe;
  guint32 main_tid;
  GHashTable *told; /* A TID to its KpMover. */
};

static GHashTable *
new_table (void)
{
  return g_hash_table_new_full (NULL, NULL, NULL, g_free);
}

KpMovers *
kp_movers_new (KpProbe *probe, guint32 main_tid)
{
  return g_memdup2 (&(KpMovers){ probe, main_tid, new_table () }, sizeof (KpMovers));
}

/* BPF keeps notes in each entry, so only those that change are written. @wanted: (transfer full) */
static void
tell (KpMovers *self, GHashTable *wanted)
{
  g_autoptr (GHashTable) told = g_steal_pointer (&self->told);
  GHashTableIter iter;
  gpointer tid, mover;

  g_hash_table_iter_init (&iter, told);
  while (g_hash_table_iter_next (&iter, &tid, NULL))
    if (!g_hash_table_contains (wanted, tid))
      kp_probe_set_mover (self->probe, GPOINTER_TO_UINT (tid), NULL);

  g_hash_table_iter_init (&iter, wanted);
  while (g_hash_table_iter_next (&iter, &tid, &mover)) {
    const guint8 *known = g_hash_table_lookup (told, tid);

    if ((known == NULL || memcmp (known, mover, sizeof (KpMover)) != 0) &&
        !kp_probe_set_mover (self->probe, GPOINTER_TO_UINT (tid), mover))
      g_hash_table_iter_remove (&iter);
  }
  self->told = wanted;
}

void
kp_movers_free (KpMovers *self)
{
  if (self == NULL)
    return;
  tell (self, new_table ());
  g_hash_table_unref (self->told);
  g_free (self);
}

/* A thread with more queues than BPF looks at would have its time put on the wrong ones. */
static void
add_queue (GHashTable *wanted, guint32 tid, const KpMovedQueue *queue)
{
  KpMover *mover = g_hash_table_lookup (wanted, GUINT_TO_POINTER (tid));

  if (mover == NULL) {
    mover = g_new0 (KpMover, 1);
    g_hash_table_insert (wanted, GUINT_TO_POINTER (tid), mover);
  }
  if (mover->n_queues++ < KP_MAX_MOVED_QUEUES)
    mover->queues[mover->n_queues - 1] = *queue;
}

static gboolean
has_too_many (gpointer tid, gpointer mover, gpointer unused)
{
  return ((const KpMover *) mover)->n_queues > KP_MAX_MOVED_QUEUES;
}

static void
add_nic (const KpMovers *self, const KpNic *nic, const KpNicReading *guest, GHashTable *wanted)
{
  const gboolean is_qemus = g_strcmp0 (nic->backend, KP_NIC_BY_QEMU) == 0 ||
                            g_strcmp0 (nic->backend, KP_NIC_BY_USER) == 0;

  for (guint i = 0; i < guest->n_queues; i++) {
    const KpVirtRing *rings = guest->queues[i].rings;
    const KpNicWorker *worker = &nic->workers[i];

    if ((is_qemus || (worker->tid != 0 && i < nic->tap.n_queues)) && rings[KP_RX].size > 0 &&
        rings[KP_TX].size > 0)
      add_queue (
          wanted, is_qemus ? self->main_tid : worker->tid,
          &(KpMovedQueue){ { rings[KP_RX], rings[KP_TX] },
                           { worker->taken_addresses[KP_RX], worker->taken_addresses[KP_TX] },
                           guest->mac,
                           guest->header_size });
  }
}

void
kp_movers_update (KpMovers *self, const KpNicRoster *roster, const KpNetReading *reading,
                  const guint *numbers)
{
  GHashTable *wanted = new_table ();

  for (guint i = 0; i < reading->n_nics; i++)
    if (numbers[i] < KP_MAX_NICS)
      add_nic (self, kp_nic_roster_get (roster, numbers[i])->nic, &reading->nics[i], wanted);
  g_hash_table_foreach_remove (wanted, has_too_many, NULL);
  tell (self, wanted);
}
