/* The network: what each interface's tap, its qdiscs and the guest have counted. All of them count
 * anyway, so this hooks nothing. */
#include "host/collect/movers.h"
#include "host/qemu/qdiscs.h"

/* Of marks, before a guest that hasn't told of an interface is taken not to. */
#define PATIENCE 3

#define GUESTS_COUNTERS                                                                            \
  (((1 << KP_NET_LIMIT_DROPS) - 1) | ((1 << KP_NET_LOSSY_NS) - (1 << KP_NET_KICKS)))

/* A network namespace. Its VMs share one reading of all its interfaces. */
typedef struct {
  const KpCollector *collector;
  KpErrands *errands;
  KpLinkCounts *counts; /* (nullable): as of this mark. */
  guint n_vms;
} Space;

typedef struct {
  GHashTable *spaces;
  KpVhost *vhost; /* (nullable) */
} Host;

typedef enum {
  GAP_HOST_SIDE,
  GAP_GUEST_SIDE,
  N_GAPS,
} GapId;

typedef struct {
  Space *space;
  KpNicRoster *roster;
  KpMovers *movers; /* (nullable) */
  guint names_hash; /* These two are 0 until they are first known. */
  guint guest_hash;
  guint n_marks;

  /* These have a bit for each interface. */
  guint64 counted_by_guest;
  guint64 with_tap;
  guint64 with_traffic;
  guint64 limited;

  guint64 told_lacks[KP_MAX_NICS];
  guint64 told_queues[KP_MAX_NICS];
  char *told_gaps[N_GAPS];
} Net;

typedef struct {
  pid_t pid;
  GHashTable *qdiscs; /* (nullable) */
} QdiscReading;

static void
space_free (gpointer data)
{
  Space *space = data;

  kp_errands_free (space->errands);
  kp_link_counts_free (space->counts);
  g_free (space);
}

static gpointer
open_subject (KpCollector *collector)
{
  return g_memdup2 (&(Host){ g_hash_table_new_full (NULL, NULL, NULL, space_free),
                             collector->table != NULL ? kp_vhost_new () : NULL },
                    sizeof (Host));
}

static void
close_subject (gpointer data)
{
  Host *host = data;

  g_hash_table_unref (host->spaces);
  kp_vhost_unref (host->vhost);
  g_free (host);
}

static gpointer
add (KpCollection *vm)
{
  const Host *host = vm->collector->states[KP_SUBJECT_NET];
  gpointer id = GSIZE_TO_POINTER (kp_net_space_identify (vm->pid));
  Space *space = g_hash_table_lookup (host->spaces, id);

  if (!kp_vm_is_qemu (vm->vm) && !vm->uses_kvm)
    return NULL;
  if (space == NULL) {
    space = g_new (Space, 1);
    *space = (Space){ vm->collector, kp_errands_new (space) };
    g_hash_table_insert (host->spaces, id, space);
  }
  space->n_vms++;
  return g_memdup2 (&(Net){ space, kp_nic_roster_new (vm, host->vhost),
                            kp_collector_takes_snapshots (vm->collector) &&
                                    vm->collector->options.guest.programs == KP_GUEST_PROGRAMS_ON
                                ? kp_movers_new (vm->collector->probe, vm->pid)
                                : NULL },
                    sizeof (Net));
}

static void
remove_vm (gpointer data)
{
  Net *self = data;

  self->space->n_vms--;
  kp_movers_free (self->movers);
  kp_nic_roster_free (self->roster);
  for (GapId id = 0; id < N_GAPS; id++)
    g_free (self->told_gaps[id]);
  g_free (self);
}

static void
feed_row (const KpCollection *vm, KpNetSide side, const KpNicRow *row)
{
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_NET, side, KP_ROW (*row) });
}

/* Has the roster search if @hash isn't what it was. */
static void
watch (const Net *self, guint hash, guint *known)
{
  if (*known != 0 && *known != (hash | 1))
    kp_nic_roster_doubt (self->roster);
  *known = hash | 1;
}

static void
feed_qdiscs (const KpCollection *vm, Net *self, guint number, const KpQdisc *pair)
{
  const KpRosterEntry *entry = kp_nic_roster_get (self->roster, number);
  KpNicRow row = { number, .serial = entry->tap_serial, entry->is_new };

  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    const KpNetWay hosts_way = kp_tap_turn (&entry->nic->tap, way);
    const KpQdisc *qdisc = &pair[hosts_way];

    row.known |= (1 << KP_NET_PACKETS | 1 << KP_NET_DROPS | 1 << KP_NET_LIMIT_DROPS) << way;
    row.values[KP_NET_PACKETS + way] = qdisc->n_packets;
    if (qdisc->is_limit || hosts_way == KP_TX)
      row.values[(qdisc->is_limit ? KP_NET_LIMIT_DROPS : KP_NET_DROPS) + way] = qdisc->n_drops;
    row.held |= (qdisc->is_limit && qdisc->has_backlog) << way;

    /* The domain has the figures of a limit that was set meanwhile. */
    if (qdisc->is_limit && entry->nic->limits[way] == NULL && !(self->limited >> number & 1)) {
      self->limited |= 1ull << number;
      kp_nic_roster_doubt (self->roster);
    }
  }
  feed_row (vm, KP_NET_QDISC, &row);
}

static void
read_qdiscs (gpointer reading)
{
  ((QdiscReading *) reading)->qdiscs = kp_qdiscs_read (((QdiscReading *) reading)->pid);
}

static void
take_qdiscs (gpointer data, gpointer owner)
{
  const QdiscReading *reading = data;
  const Space *space = owner;

  for (guint slot = 0; slot < space->collector->max_vms && reading->qdiscs != NULL; slot++) {
    const KpCollection *vm = space->collector->vms[slot];
    Net *self = vm != NULL ? vm->states[KP_SUBJECT_NET] : NULL;

    if (self == NULL || self->space != space || self->with_tap == 0)
      continue;
    for (guint number = 0; number < kp_nic_roster_count (self->roster); number++) {
      const KpQdisc *pair = g_hash_table_lookup (
          reading->qdiscs, kp_nic_roster_get (self->roster, number)->nic->tap.name);

      if (pair != NULL)
        feed_qdiscs (vm, self, number, pair);
    }
    kp_collection_feed (
        vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_QDISCS_READ, kp_now_ns () });
  }
}

static void
qdisc_reading_free (gpointer reading)
{
  g_clear_pointer (&((QdiscReading *) reading)->qdiscs, g_hash_table_unref);
  g_free (reading);
}

static void
describe_offloads (Net *self, guint number, guint64 lacks)
{
  static const char *const features[] = { "tso", "tx", "rx-gro-hw" };
  g_autoptr (GString) list = g_string_new (NULL);

  if (lacks == self->told_lacks[number])
    return;
  self->told_lacks[number] = lacks;
  for (gsize i = 0; i < G_N_ELEMENTS (features); i++)
    if (lacks >> i & 1)
      g_string_append_printf (list, "%s%s", list->len > 0 ? " " : "", features[i]);
  kp_nic_roster_set_fact (self->roster, number, KP_NIC_GUEST_LACKS, list->str);
}

static void
describe_queues (Net *self, guint number, guint64 n_queues)
{
  g_autofree char *text = g_strdup_printf ("%u", (guint) n_queues);

  if (n_queues == 0 || n_queues == self->told_queues[number])
    return;
  self->told_queues[number] = n_queues;
  kp_nic_roster_set_fact (self->roster, number, KP_NIC_GUEST_QUEUES, text);
}

static void
feed_guest_nic (const KpCollection *vm, guint number, const KpNicReading *nic)
{
  KpNicRow row = nic->row;

  row.nic = number;
  row.queue = row.held = 0;
  row.known &= GUESTS_COUNTERS;
  feed_row (vm, KP_NET_GUEST, &row);
  for (guint i = 0; i < nic->n_queues && nic->n_queues > 1; i++)
    feed_row (vm, KP_NET_GUEST,
              &(KpNicRow){ number,
                           i + 1,
                           row.serial,
                           row.is_new,
                           .known = 3 << KP_NET_PACKETS,
                           { nic->queues[i].packets[KP_RX], nic->queues[i].packets[KP_TX] } });
}

/* vhost has its thread at work only once the guest's driver has set up its rings. */
static guint
hash_guest (const KpNetReading *reading)
{
  guint hash = 0;

  for (const KpNicReading *nic = reading->nics; nic < reading->nics + reading->n_nics; nic++)
    hash = 31 * hash + 2 * (guint) (nic->row.serial + (nic->row.serial >> 32) + nic->n_queues);
  return hash;
}

void
kp_collection_take_guest_net (gpointer data, const KpNetReading *reading)
{
  const KpCollection *vm = data;
  Net *self = vm->states[KP_SUBJECT_NET];
  guint numbers[KP_MAX_GUEST_NICS];

  if (self == NULL)
    return;
  watch (self, hash_guest (reading), &self->guest_hash);
  kp_nic_roster_match (self->roster, reading, numbers);
  if (self->movers != NULL)
    kp_movers_update (self->movers, self->roster, reading, numbers);
  if (kp_nic_roster_count (self->roster) == 0)
    return;

  for (guint i = 0; i < reading->n_nics; i++) {
    if (numbers[i] == KP_MAX_NICS)
      continue;
    describe_offloads (self, numbers[i], reading->nics[i].lacks);
    describe_queues (self, numbers[i], reading->nics[i].n_queues);
    feed_guest_nic (vm, numbers[i], &reading->nics[i]);
    self->counted_by_guest |= (guint64) (reading->nics[i].row.known != 0) << numbers[i];
  }
  feed_row (
      vm, KP_NET_GUEST,
      &(KpNicRow){ KP_NET_SOCKETS, .serial = reading->sockets.serial,
                   .known = reading->sockets.known & (1 << KP_NET_PACKETS | 1 << KP_NET_DROPS),
                   .values = { [KP_NET_PACKETS] = reading->sockets.values[KP_NET_PACKETS],
                               [KP_NET_DROPS] = reading->sockets.values[KP_NET_DROPS] } });
  kp_collection_feed (
      vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_GUEST_READ, kp_now_ns () });
  for (const KpFullSocket *full = reading->full_sockets;
       full < reading->full_sockets + reading->n_full_sockets; full++)
    kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_FULL_SOCKET,
                                        .texts = { full->name },
                                        KP_ROW ((KpCountRow){ full->n_drops, full->pid }) });
}

/* @gap's summary goes on with the names of @nics, which has a bit for each. */
static void
tell (const KpCollection *vm, Net *self, GapId id, guint64 nics, KpGap gap)
{
  g_autoptr (GString) summary = g_string_new (NULL);

  for (guint number = 0; number < kp_nic_roster_count (self->roster); number++)
    if (nics >> number & 1)
      g_string_append_printf (summary, "%s %s", summary->len > 0 ? "," : gap.summary,
                              kp_nic_roster_get (self->roster, number)->nic->name);
  if (g_str_equal (self->told_gaps[id] != NULL ? self->told_gaps[id] : "", summary->str))
    return;
  gap.summary = summary->str;
  kp_feed_gap (vm->feed, &gap);
  g_free (self->told_gaps[id]);
  self->told_gaps[id] = g_strdup (summary->str);
}

static void
tell_of_gaps (const KpCollection *vm, Net *self)
{
  guint64 elsewhere = ~self->with_tap;

  for (guint number = 0; number < kp_nic_roster_count (self->roster); number++)
    if (g_strcmp0 (kp_nic_roster_get (self->roster, number)->nic->backend, KP_NIC_BY_USER) == 0)
      elsewhere &= ~(1ull << number);
  tell (vm, self, GAP_HOST_SIDE, elsewhere,
        (KpGap){ "net-host",
                 "The host's drops and CPU time aren't measured, as kvmprof sees no tap, for",
                 "Look at the switch or the card that has its packets; a tap needs root." });
  if (self->n_marks > PATIENCE || vm->ended_by != NULL)
    tell (vm, self, GAP_GUEST_SIDE,
          ~self->counted_by_guest & (~self->with_tap | self->with_traffic),
          (KpGap){ "net-guest", "The guest's own packets, drops and senders weren't read for",
                   kp_bpf_advise (TRUE, "That needs root, KVM, and a guest with Linux 5.11 or "
                                        "later and BTF. Or run 'ip -s link' in the guest.") });
}

static gboolean
begin_mark (gpointer id, gpointer space, gpointer unused)
{
  g_clear_pointer (&((Space *) space)->counts, kp_link_counts_free);
  return ((Space *) space)->n_vms == 0;
}

static void
read_host (KpCollector *collector)
{
  g_hash_table_foreach_remove (((Host *) collector->states[KP_SUBJECT_NET])->spaces, begin_mark,
                               NULL);
}

static void
feed_taps (const KpCollection *vm, Net *self)
{
  for (guint number = 0; number < kp_nic_roster_count (self->roster); number++) {
    const KpRosterEntry *entry = kp_nic_roster_get (self->roster, number);
    KpNicRow row = { number, .serial = entry->tap_serial, entry->is_new };

    row.known = kp_link_counts_get (self->space->counts, &entry->nic->tap, row.values);
    feed_row (vm, KP_NET_TAP, &row);
    self->with_tap |= (guint64) (row.known != 0) << number;
    self->with_traffic |= (guint64) (row.values[KP_NET_PACKETS + KP_TX] != 0) << number;
  }
}

static void
read_vm (KpCollection *vm)
{
  static const KpErrand reading = { read_qdiscs, take_qdiscs, qdisc_reading_free };
  Net *self = vm->states[KP_SUBJECT_NET];
  Space *space = self->space;

  if (space->counts == NULL)
    space->counts = kp_link_counts_read (vm->pid);
  self->n_marks++;
  watch (self, kp_link_counts_hash_names (space->counts) << 1, &self->names_hash);
  kp_nic_roster_mark (self->roster);
  feed_taps (vm, self);
  if (self->with_tap != 0 && kp_errands_count (space->errands) == 0)
    kp_errands_add (space->errands, &reading,
                    g_memdup2 (&(QdiscReading){ vm->pid }, sizeof (QdiscReading)));
  tell_of_gaps (vm, self);
}

const KpCollectSubject kp_collect_net = { open_subject, close_subject, add,    remove_vm,
                                          NULL,         read_host,     read_vm };
