#include "src/analysis/net.h"

#include "src/base/compare.h"
#include "src/base/figure.h"
#include "src/profile/facts.h"

/* The guest's counts stand for the traffic if they are of this much of the tap's time. */
#define ENOUGH_PERCENT 90

typedef struct {
  KpNicUse nics[KP_MAX_NICS + 1]; /* The last has the sockets. */
} Sums;

/* Returns: the index of @name, or @n_names. */
static guint
find_name (const char *const *names, guint n_names, const char *name)
{
  guint index = 0;

  while (index < n_names && !g_str_equal (names[index], name))
    index++;
  return index;
}

static void
add_tally (gpointer data, const KpTally *tally, const KpThread *unused)
{
  const KpNetSide side = find_name (kp_net_tallies, KP_N_NET_SIDES, tally->key.name);
  const KpNetCounter counter = find_name (kp_net_counter_ids, KP_N_NET_COUNTERS, tally->key.label);
  const guint64 queue = kp_net_code_get_queue (tally->key.code);
  const guint number = kp_net_code_get_nic (tally->key.code);
  KpNicUse *nic;

  if (side == KP_N_NET_SIDES || counter == KP_N_NET_COUNTERS || number > KP_NET_SOCKETS ||
      queue > KP_MAX_NIC_QUEUES)
    return;
  nic = &((Sums *) data)->nics[number];
  if (queue == 0) {
    nic->counts[side][counter] += tally->sum;
  } else if (counter < KP_NET_BYTES) {
    nic->queue_packets[queue - 1][counter] += tally->sum;
    nic->n_queues = MAX (nic->n_queues, queue);
  }
}

/* Returns: (transfer full) */
static Sums *
sum_tallies (const KpSelection *selection)
{
  Sums *sums = g_new0 (Sums, 1);

  kp_selection_for_each_tally (selection, KP_TALLY_NET, add_tally, sums);
  return sums;
}

const char *
kp_nic_get_fact (const KpNicUse *self, const char *key)
{
  return kp_profile_get_nic_fact (self->profile, self->number, key);
}

static void
describe_queues (KpNicUse *self)
{
  const char *queues = kp_nic_get_fact (self, "queues"),
             *threads = kp_nic_get_fact (self, "threads");
  g_auto (GStrv) tids = g_strsplit (threads != NULL ? threads : "", ",", KP_MAX_NIC_QUEUES);
  const guint64 n_given = queues != NULL ? g_ascii_strtoull (queues, NULL, 10) : 1;

  /* A guest that uses one queue has no counts for it but the interface's. */
  if (self->n_queues == 0)
    for (KpNetWay way = 0; way < KP_N_WAYS; way++)
      self->queue_packets[0][way] = self->counts[KP_NET_GUEST][KP_NET_PACKETS + way];
  self->n_queues = CLAMP (MAX (n_given, self->n_queues), 1, KP_MAX_NIC_QUEUES);
  for (guint i = 0; tids[i] != NULL; i++)
    self->tids[i] = g_ascii_strtoull (tids[i], NULL, 10);
}

/* A tap is read on time, and has the same packets as a virtio device. QEMU splits and pads those of
 * an emulated one. */
static KpNetSide
choose_side (const KpNicUse *self)
{
  if (kp_nic_has_side (self, KP_NET_TAP) &&
      g_strcmp0 (kp_nic_get_fact (self, "model"), "virtio") == 0)
    return KP_NET_TAP;
  if (kp_nic_has_side (self, KP_NET_GUEST) &&
      self->counts[KP_NET_GUEST][KP_NET_COVERED_NS] >=
          self->counts[KP_NET_TAP][KP_NET_COVERED_NS] / 100 * ENOUGH_PERCENT)
    return KP_NET_GUEST;
  return kp_nic_has_side (self, KP_NET_TAP) ? KP_NET_TAP : KP_N_NET_SIDES;
}

GArray *
kp_nics_measure (const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  GArray *nics = g_array_new (FALSE, FALSE, sizeof (KpNicUse));
  g_autofree Sums *sums =
      kp_profile_get_nic_fact (profile, 0, "name") != NULL ? sum_tallies (selection) : NULL;

  for (guint number = 0; sums != NULL && number < KP_MAX_NICS; number++) {
    KpNicUse *nic = &sums->nics[number];

    nic->profile = profile;
    nic->number = number;
    nic->name = kp_nic_get_fact (nic, "name");
    if (nic->name == NULL)
      break;
    nic->side = choose_side (nic);
    describe_queues (nic);
    g_array_append_vals (nics, nic, 1);
  }
  return nics;
}

gboolean
kp_nic_guest_counts (const KpNicUse *self, KpNetCounter counter)
{
  const char *known = kp_nic_get_fact (self, KP_NIC_GUEST_COUNTERS);
  g_auto (GStrv) ids = g_strsplit (known != NULL ? known : "", " ", -1);

  return kp_nic_has_side (self, KP_NET_GUEST) &&
         g_strv_contains ((const char *const *) ids, kp_net_counter_ids[counter]);
}

guint64
kp_nic_get (const KpNicUse *self, KpNetCounter counter)
{
  return self->side < KP_N_NET_SIDES ? self->counts[self->side][counter] : 0;
}

guint64
kp_nic_sum (const KpNicUse *self, KpNetCounter counter)
{
  return kp_nic_get (self, counter + KP_RX) + kp_nic_get (self, counter + KP_TX);
}

guint64
kp_nic_get_rate (const KpNicUse *self, guint64 count)
{
  return kp_figure_round ((double) count * KP_NS_PER_S /
                          (double) MAX (kp_nic_get (self, KP_NET_COVERED_NS), 1));
}

gboolean
kp_nic_sees_drops (const KpNicUse *self, KpDropPlace place)
{
  static const KpNetSide sides[KP_N_DROP_PLACES] = { KP_NET_TAP, KP_NET_GUEST, KP_NET_QDISC };

  return kp_nic_has_side (self, sides[place]);
}

guint64
kp_nic_count_drops (const KpNicUse *self, KpDropPlace place, KpNetWay way)
{
  if (place == KP_DROP_LIMIT)
    return self->counts[KP_NET_QDISC][KP_NET_LIMIT_DROPS + way];
  if (place == KP_DROP_GUEST)
    return self->counts[KP_NET_GUEST][KP_NET_DROPS + way];
  return self->counts[KP_NET_TAP][KP_NET_DROPS + way] +
         self->counts[KP_NET_QDISC][KP_NET_DROPS + way];
}

guint64
kp_nic_count_all_drops (const KpNicUse *self, KpNetWay way)
{
  guint64 n_drops = 0;

  for (KpDropPlace place = 0; place < KP_N_DROP_PLACES; place++)
    n_drops += kp_nic_count_drops (self, place, way);
  return n_drops;
}

static int
compare_owners (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpTallyTotal *const *) left)->total.sum,
                             (*(KpTallyTotal *const *) right)->total.sum);
}

KpSocketDrops
kp_socket_drops_measure (const KpSelection *selection)
{
  g_autofree Sums *sums = sum_tallies (selection);
  const guint64 *counts = sums->nics[KP_NET_SOCKETS].counts[KP_NET_GUEST];
  GPtrArray *owners = kp_selection_sum_tallies (selection, KP_TALLY_NET_SOCKET);

  g_ptr_array_sort (owners, compare_owners);
  return (KpSocketDrops){ counts[KP_NET_COVERED_NS] > 0, counts[KP_NET_DROPS],
                          counts[KP_NET_PACKETS], counts[KP_NET_LOSSY_NS], owners };
}

void
kp_socket_drops_clear (KpSocketDrops *self)
{
  g_clear_pointer (&self->owners, g_ptr_array_unref);
}

static int
compare_senders (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpSender *) left)->time_ns,
                             ((const KpSender *) right)->time_ns);
}

GArray *
kp_senders_measure (const KpSelection *selection)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_NET);
  g_autoptr (GHashTable) rows = NULL;
  GArray *senders;

  if (kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_NET) == NULL)
    return NULL;
  rows = g_hash_table_new (g_str_hash, g_str_equal);
  senders = g_array_new (FALSE, FALSE, sizeof (KpSender));
  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    const char *name = total->process != NULL ? total->process->name : "";
    KpSender *sender;

    if (!g_hash_table_contains (rows, name)) {
      g_hash_table_insert (rows, (gpointer) name, GUINT_TO_POINTER (senders->len));
      g_array_append_vals (senders, &(KpSender){ name[0] != '\0' ? name : NULL }, 1);
    }
    sender =
        &g_array_index (senders, KpSender, GPOINTER_TO_UINT (g_hash_table_lookup (rows, name)));
    sender->count += total->count;
    sender->time_ns += total->weight_ns;
  }
  g_array_sort (senders, compare_senders);
  return senders;
}
