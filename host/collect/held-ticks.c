#include "host/collect/held-ticks.h"

#include "host/collect/subject.h"
#include "src/unwind/flat-stack.h"

typedef struct {
  guint64 id;
  guint64 time_ns;
  guint64 ip_gva;
  KpSnapshotHeader header; /* All that its leaf needs. */
} Tick;

struct _KpHeldTicks {
  KpGuest *guest;
  GHashTable *by_task; /* The bytes of a KpSnapshotTask, which mean nothing here -> Tick array */
};

KpHeldTicks *
kp_held_ticks_new (KpGuest *guest)
{
  KpHeldTicks *self = g_new (KpHeldTicks, 1);

  *self = (KpHeldTicks){ guest, g_hash_table_new_full (g_bytes_hash, g_bytes_equal,
                                                       (GDestroyNotify) g_bytes_unref,
                                                       (GDestroyNotify) g_array_unref) };
  return self;
}

void
kp_held_ticks_free (KpHeldTicks *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->by_task);
  g_free (self);
}

/* BPF sends a process's mappings only now and then, so none may be dropped. */
static void
pass_on_census (const KpHeldTicks *self, const KpSnapshotHeader *header, KpCursor snapshot)
{
  if (header->program.census_end_gva != 0)
    kp_guest_submit (
        self->guest, KP_NO_SAMPLE,
        &(KpGuestSample){ .snapshot = snapshot.data, snapshot.size, KP_SAMPLE_CENSUS });
}

gboolean
kp_held_ticks_hold (KpHeldTicks *self, guint64 id, guint64 time_ns, const KpGuestSample *sample)
{
  const KpCursor snapshot = kp_cursor (sample->snapshot, sample->snapshot_size);
  Tick tick = { id, time_ns, sample->ip_gva };
  g_autoptr (GBytes) task = NULL;
  KpCursor bytes = snapshot;
  GArray *ticks;

  if (!sample->in_guest || kp_gva_is_kernel (sample->ip_gva) ||
      !kp_cursor_read_copy (&bytes, &tick.header, sizeof tick.header, NULL) ||
      !(tick.header.flags & KP_SNAPSHOT_AWAITS_TIMER))
    return FALSE;
  pass_on_census (self, &tick.header, snapshot);
  tick.header.size = sizeof tick.header;
  tick.header.program.n_mappings = 0;
  tick.header.program.census_end_gva = 0;

  task = g_bytes_new (&tick.header.task, sizeof tick.header.task);
  ticks = g_hash_table_lookup (self->by_task, task);
  if (ticks == NULL) {
    ticks = g_array_new (FALSE, FALSE, sizeof tick);
    g_hash_table_insert (self->by_task, g_bytes_ref (task), ticks);
  }
  g_array_append_val (ticks, tick);
  return TRUE;
}

void
kp_held_ticks_take_timer (KpHeldTicks *self, KpCursor snapshot)
{
  g_autoptr (GBytes) task = NULL;
  KpCursor bytes = snapshot;
  KpSnapshotHeader header;
  const GArray *ticks;

  if (!kp_cursor_read_copy (&bytes, &header, sizeof header, NULL))
    return;
  task = g_bytes_new (&header.task, sizeof header.task);
  ticks = g_hash_table_lookup (self->by_task, task);
  if (ticks == NULL) {
    pass_on_census (self, &header, snapshot);
    return;
  }
  for (guint i = 0; i < ticks->len; i++) {
    const Tick *tick = &g_array_index (ticks, Tick, i);

    kp_guest_submit (self->guest, tick->id,
                     &(KpGuestSample){ TRUE, tick->ip_gva, snapshot.data, snapshot.size });
  }
  g_hash_table_remove (self->by_task, task);
}

void
kp_held_ticks_release (KpHeldTicks *self, guint64 time_ns)
{
  GHashTableIter iter;
  gpointer value;

  g_hash_table_iter_init (&iter, self->by_task);
  while (g_hash_table_iter_next (&iter, NULL, &value)) {
    GArray *ticks = value;
    guint n_old = 0;

    for (; n_old < ticks->len && g_array_index (ticks, Tick, n_old).time_ns < time_ns; n_old++) {
      const Tick *tick = &g_array_index (ticks, Tick, n_old);

      kp_guest_submit (self->guest, tick->id,
                       &(KpGuestSample){ TRUE, tick->ip_gva, (const guint8 *) &tick->header,
                                         sizeof tick->header });
    }
    if (g_array_remove_range (ticks, 0, n_old)->len == 0)
      g_hash_table_iter_remove (&iter);
  }
}
