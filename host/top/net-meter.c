#include "host/top/net-meter.h"

#include "host/qemu/taps.h"
#include "src/base/time.h"

/* QEMU gets its descriptor a moment after a tap is made. */
#define LISTINGS_PER_CHANGE 2

struct _KpNetMeter {
  pid_t pid;
  guint64 space;
  GArray *taps;
  guint names_hash;
  guint n_listings_left;
  guint64 read_ns; /* 0 if the next are of other taps. */
  guint64 n_bytes;
  guint64 n_drops;
};

KpNetMeter *
kp_net_meter_new (const KpVm *vm)
{
  const pid_t pid = kp_vm_get_pid (vm);

  return g_memdup2 (&(KpNetMeter){ pid, kp_net_space_identify (pid), kp_taps_list (pid) },
                    sizeof (KpNetMeter));
}

void
kp_net_meter_free (KpNetMeter *self)
{
  g_array_unref (self->taps);
  g_free (self);
}

GHashTable *
kp_net_meter_new_round (void)
{
  return g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) kp_link_counts_free);
}

static void
follow_taps (KpNetMeter *self, const KpLinkCounts *counts)
{
  g_autoptr (GArray) before = NULL;

  if (self->names_hash != 0 && self->names_hash != kp_link_counts_hash_names (counts))
    self->n_listings_left = LISTINGS_PER_CHANGE;
  self->names_hash = kp_link_counts_hash_names (counts);
  if (self->n_listings_left == 0)
    return;
  self->n_listings_left--;
  before = g_steal_pointer (&self->taps);
  self->taps = kp_taps_list (self->pid);
  for (guint i = 0; i < MAX (before->len, self->taps->len); i++)
    if (before->len != self->taps->len || !g_str_equal (g_array_index (before, KpTap, i).name,
                                                        g_array_index (self->taps, KpTap, i).name))
      self->read_ns = 0;
}

void
kp_net_meter_read (KpNetMeter *self, GHashTable *round, KpLoad *load)
{
  gpointer space = GSIZE_TO_POINTER (self->space);
  guint64 n_bytes = 0, n_drops = 0, now_ns;

  if (!g_hash_table_contains (round, space))
    g_hash_table_insert (round, space, kp_link_counts_read (self->pid));
  now_ns = kp_now_ns ();
  follow_taps (self, g_hash_table_lookup (round, space));
  for (guint i = 0; i < self->taps->len; i++) {
    guint64 values[KP_N_NET_COUNTERS] = { 0 };

    kp_link_counts_get (g_hash_table_lookup (round, space), &g_array_index (self->taps, KpTap, i),
                        values);
    n_bytes += values[KP_NET_BYTES + KP_RX] + values[KP_NET_BYTES + KP_TX];
    n_drops += values[KP_NET_DROPS + KP_RX] + values[KP_NET_DROPS + KP_TX];
  }
  if (self->read_ns != 0 && self->taps->len > 0 && n_bytes >= self->n_bytes &&
      n_drops >= self->n_drops) {
    const double per_second = (double) KP_NS_PER_S / (double) MAX (now_ns - self->read_ns, 1);

    load->values[KP_LOAD_NET_BYTES] = (double) (n_bytes - self->n_bytes) * per_second;
    load->values[KP_LOAD_NET_DROPS] = (double) (n_drops - self->n_drops) * per_second;
  }
  self->read_ns = now_ns;
  self->n_bytes = n_bytes;
  self->n_drops = n_drops;
}
