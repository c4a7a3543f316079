#include "host/collect/nic-roster.h"

#include "kvm/probe/descriptors.h"

#define SEARCHES_PER_DOUBT 3

/* A guest could have it search all the time. */
#define MAX_CREDIT 30
#define MARKS_PER_SEARCH 10

struct _KpNicRoster {
  KpCollection *vm;
  KpVhost *vhost;
  KpRosterEntry entries[KP_MAX_NICS];
  guint n_entries;
  guint n_guests_own;
  guint n_searches_left;
  guint credit;
  gboolean is_searching;
};

typedef struct {
  KpNicRoster *roster; /* Only for the main loop. */
  KpVm *vm;
  KpVhost *vhost;
  gboolean is_first;
  GPtrArray *nics; /* (nullable) */
} Search;

static void
search (gpointer data)
{
  Search *self = data;
  const pid_t pid = kp_vm_get_pid (self->vm);
  const KpDomain *domain = kp_vm_get_domain (self->vm);
  g_autoptr (GArray) taps = kp_taps_list (pid);
  g_autoptr (GArray) vhost_fds = kp_descriptors_list (pid, KP_VHOST_NET_LINK);
  g_autofree char *xml = NULL;

  if (domain != NULL)
    xml = self->is_first ? g_strdup (kp_domain_get_xml (domain)) : kp_domain_fetch_xml (domain);
  if (domain != NULL && xml == NULL)
    return;
  self->nics =
      kp_nics_find (xml, kp_vm_get_args (self->vm), (KpNetFiles){ taps, vhost_fds->len > 0 });
  if (self->vhost != NULL && vhost_fds->len > 0)
    kp_vhost_find_workers (self->vhost, pid, vhost_fds, self->nics);
}

static void
search_free (gpointer data)
{
  Search *self = data;

  g_clear_pointer (&self->nics, g_ptr_array_unref);
  kp_vhost_unref (self->vhost);
  kp_vm_free (self->vm);
  g_free (self);
}

void
kp_nic_roster_set_fact (const KpNicRoster *self, guint number, const char *key, const char *value)
{
  g_autofree char *whole_key = g_strdup_printf (KP_FACT_NIC_FORMAT, number, key);

  kp_collection_set_fact (self->vm, whole_key, value);
}

static void
describe_workers (const KpNicRoster *self, guint number)
{
  const KpNic *nic = self->entries[number].nic;
  g_autoptr (GString) tids = g_string_new (NULL);

  for (guint i = 0; i < nic->tap.n_queues && nic->workers[i].tid != 0; i++) {
    g_string_append_printf (tids, "%s%u", i > 0 ? "," : "", nic->workers[i].tid);
    kp_collection_feed (self->vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_MOVER,
                                              .tid = nic->workers[i].tid });
  }
  kp_nic_roster_set_fact (self, number, "threads", tids->len > 0 ? tids->str : NULL);
}

static void
describe (const KpNicRoster *self, guint number)
{
  const KpNic *nic = self->entries[number].nic;
  g_autofree char *queues = nic->n_queues > 0 ? g_strdup_printf ("%u", nic->n_queues) : NULL;
  const char *const facts[][2] = {
    { "name", nic->name },
    { "model", nic->model },
    { "backend", nic->backend },
    { "queues", queues },
    { "tap", nic->tap.name[0] != '\0' ? nic->tap.name : NULL },
    { "macvtap", nic->tap.is_macvtap ? "yes" : NULL },
    { "rx-limit", nic->limits[KP_RX] },
    { "tx-limit", nic->limits[KP_TX] },
    { "offloads-off", nic->offloads_off },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++)
    kp_nic_roster_set_fact (self, number, facts[i][0], facts[i][1]);
  describe_workers (self, number);
}

static gboolean
are_same (const KpNic *one, const KpNic *other)
{
  return one->mac != 0 && other->mac != 0
             ? one->mac == other->mac
             : one->tap.name[0] != '\0' && g_str_equal (one->tap.name, other->tap.name);
}

/* @nic: (transfer full). Returns: its number, or KP_MAX_NICS. */
static guint
append (KpNicRoster *self, KpNic *nic)
{
  if (self->n_entries == KP_MAX_NICS) {
    kp_feed_gap (self->vm->feed, &(KpGap){ "net-interfaces",
                                           "Only the first " G_STRINGIFY (
                                               KP_MAX_NICS) " network interfaces are counted",
                                           "Read the others' counts with 'ip -s link'." });
    kp_nic_free (nic);
    return KP_MAX_NICS;
  }
  self->entries[self->n_entries] =
      (KpRosterEntry){ nic, .is_new = self->vm->phase >= KP_COLLECTION_RUNNING };
  describe (self, self->n_entries);
  return self->n_entries++;
}

/* What the guest has told of it stays. @nic: (transfer full) */
static void
replace (KpNicRoster *self, guint number, KpNic *nic)
{
  KpRosterEntry *entry = &self->entries[number];

  entry->tap_serial += !g_str_equal (entry->nic->tap.name, nic->tap.name);
  if (nic->mac == 0)
    nic->mac = entry->nic->mac;
  if (nic->model == NULL)
    nic->model = g_steal_pointer (&entry->nic->model);
  kp_nic_free (entry->nic);
  entry->nic = nic;
  describe (self, number);
}

static void
take_search (gpointer data, gpointer unused)
{
  const Search *search = data;
  KpNicRoster *self = search->roster;
  guint64 found = 0;

  self->is_searching = FALSE;
  if (search->nics == NULL)
    return;
  kp_collection_set_fact (self->vm, KP_FACT_NET, "counted, with sampled stacks");
  while (search->nics->len > 0) {
    KpNic *nic = g_ptr_array_steal_index (search->nics, 0);
    guint number = 0;

    while (number < self->n_entries &&
           ((found >> number & 1) || !are_same (self->entries[number].nic, nic)))
      number++;
    if (number < self->n_entries)
      replace (self, number, nic);
    else
      number = append (self, nic);
    found |= 1ull << number;
  }

  /* Another VM may get the name of a tap that has gone. */
  for (guint number = 0; number < self->n_entries; number++)
    if (!(found >> number & 1))
      self->entries[number].nic->tap = (KpTap){ 0 };
}

static void
begin_search (KpNicRoster *self, gboolean is_first)
{
  static const KpErrand searching = { search, take_search, search_free };
  const Search wanted = { self, kp_vm_ref (self->vm->vm),
                          self->vhost != NULL ? kp_vhost_ref (self->vhost) : NULL, is_first };

  self->is_searching = TRUE;
  kp_errands_add (self->vm->errands, &searching, g_memdup2 (&wanted, sizeof wanted));
}

KpNicRoster *
kp_nic_roster_new (KpCollection *vm, KpVhost *vhost)
{
  KpNicRoster *self = g_new (KpNicRoster, 1);

  *self = (KpNicRoster){ vm, vhost, .credit = MAX_CREDIT * MARKS_PER_SEARCH };
  begin_search (self, TRUE);
  return self;
}

void
kp_nic_roster_free (KpNicRoster *self)
{
  for (guint i = 0; i < self->n_entries; i++)
    kp_nic_free (self->entries[i].nic);
  g_free (self);
}

guint
kp_nic_roster_count (const KpNicRoster *self)
{
  return self->n_entries;
}

const KpRosterEntry *
kp_nic_roster_get (const KpNicRoster *self, guint number)
{
  return &self->entries[number];
}

void
kp_nic_roster_doubt (KpNicRoster *self)
{
  self->n_searches_left = SEARCHES_PER_DOUBT;
}

void
kp_nic_roster_mark (KpNicRoster *self)
{
  self->credit = MIN (self->credit + 1, MAX_CREDIT * MARKS_PER_SEARCH);
  if (self->n_searches_left == 0 || self->is_searching || self->credit < MARKS_PER_SEARCH ||
      self->vm->ended_by != NULL)
    return;
  self->n_searches_left--;
  self->credit -= MARKS_PER_SEARCH;
  begin_search (self, FALSE);
}

/* @taken: a bit for each number. Returns: KP_MAX_NICS unless just one other has @mac. */
static guint
find_mac (const KpNicRoster *self, guint64 mac, guint64 taken)
{
  guint found = KP_MAX_NICS;

  for (guint number = self->n_entries; number-- > 0;) {
    if ((taken >> number & 1) || self->entries[number].nic->mac != mac)
      continue;
    if (mac == 0 && found != KP_MAX_NICS)
      return KP_MAX_NICS;
    found = number;
  }
  return found;
}

/* Without libvirt, a tap that was plugged in has no known address. */
static guint
adopt (KpNicRoster *self, const KpNicReading *guest, guint64 taken, gboolean is_alone)
{
  const char *model = guest->n_queues > 0 ? "virtio" : guest->driver;
  const guint number = is_alone ? find_mac (self, 0, taken) : KP_MAX_NICS;
  KpNic *nic = number < KP_MAX_NICS ? self->entries[number].nic : NULL;

  if (nic != NULL) {
    nic->mac = guest->own_mac;
    g_free (nic->model);
    nic->model = g_strdup (model);
    if (nic->backend == NULL)
      nic->backend = g_strdup (KP_NIC_BY_QEMU);
    describe (self, number);
    return number;
  }
  if (self->n_guests_own++ >= KP_MAX_GUEST_NICS)
    return KP_MAX_NICS;
  return append (self, g_memdup2 (&(KpNic){ g_strconcat ("guest:", guest->name, NULL),
                                            g_strdup (model), .mac = guest->own_mac },
                                  sizeof (KpNic)));
}

void
kp_nic_roster_match (KpNicRoster *self, const KpNetReading *reading,
                     guint numbers[KP_MAX_GUEST_NICS])
{
  const gboolean is_settled =
      !self->is_searching && (self->n_searches_left == 0 || self->vm->ended_by != NULL);
  guint64 taken = 0;
  guint n_left = 0;

  for (guint i = 0; i < reading->n_nics; i++) {
    numbers[i] = reading->nics[i].own_mac != 0 ? find_mac (self, reading->nics[i].own_mac, taken)
                                               : KP_MAX_NICS;
    taken |= 1ull << numbers[i];
    n_left += numbers[i] == KP_MAX_NICS;
  }
  for (guint i = 0; i < reading->n_nics && is_settled; i++)
    if (numbers[i] == KP_MAX_NICS && reading->nics[i].own_mac != 0)
      numbers[i] = adopt (self, &reading->nics[i], taken, n_left == 1);
}
