/* Exits. They are counted by vCPU and place, and a reason's figures are the sum of its places'.
 * Their time is held to what the vCPU spent on a CPU outside its guest. */
#include <math.h>

#include "src/arch/exit-reasons.h"
#include "src/base/compare.h"
#include "src/base/figure.h"
#include "src/base/hash.h"
#include "src/record/subject.h"

/* In a chunk. The rarest of any more are shown as having no place. */
#define MAX_PLACES 512
#define MOST_STANDARD_ERRORS 4

static const char *const place_tallies[KP_N_ACCESSES] = {
  [KP_ACCESS_NONE] = KP_TALLY_EXIT_SITE,
  [KP_ACCESS_MSR] = KP_TALLY_EXIT_MSR,
  [KP_ACCESS_PORT] = KP_TALLY_EXIT_PORT,
  [KP_ACCESS_MMIO] = KP_TALLY_EXIT_MMIO,
};

/* Every table has this key, with zeros for what doesn't apply, at the start of its entries. */
typedef struct {
  guint64 tid, code, access, address, guest_ip, context;
} Key;

typedef struct {
  Key key;
  guint64 seen_ns;
} Entry;

typedef struct {
  Entry entry;
  KpPlaceRow ended, open, paid;
} Place;

typedef struct {
  Entry entry;
  KpHistogram total, paid;
} Spread;

typedef struct {
  Entry entry;
  guint64 n_exits;
} Vcpu;

typedef struct {
  Entry entry;
  KpStack *stack;
} Address;

typedef struct {
  Key key;
  guint64 count;
  guint64 time_ns;
} Gain;

enum {
  PLACES,
  SPREADS,
  VCPUS,
  ADDRESSES,
  N_TABLES
};

typedef struct {
  KpRecordContext *context;
  GHashTable *tables[N_TABLES];
  KpIsa isa;
  guint64 stride;
  guint64 n_counted; /* By KVM, since the last mark. */
  gboolean is_count_partial;
  guint64 n_unshared; /* Exits that KVM counted while none was sampled. */
  GArray *gains;
} Exits;

static guint
hash_key (gconstpointer data)
{
  const Key *key = data;

  return kp_hash_u64 (key->tid << 32 ^ key->code ^ key->address << 12) ^
         kp_hash_u64 (key->guest_ip + key->context);
}

static gboolean
keys_equal (gconstpointer left, gconstpointer right)
{
  return memcmp (left, right, sizeof (Key)) == 0;
}

static void
address_free (gpointer address)
{
  kp_stack_unref (((Address *) address)->stack);
  g_free (address);
}

static gpointer
open_subject (KpRecordContext *context)
{
  Exits self = { context, .gains = g_array_new (FALSE, FALSE, sizeof (Gain)) };

  for (guint i = 0; i < N_TABLES; i++)
    self.tables[i] =
        g_hash_table_new_full (hash_key, keys_equal, i == ADDRESSES ? address_free : g_free, NULL);
  return g_memdup2 (&self, sizeof self);
}

static gpointer
get_entry (const Exits *self, guint table, Key key, gsize size)
{
  Entry *entry = g_hash_table_lookup (self->tables[table], &key);

  if (entry == NULL) {
    entry = g_malloc0 (size);
    entry->key = key;
    g_hash_table_add (self->tables[table], entry);
  }
  entry->seen_ns = self->context->to_ns;
  return entry;
}

static Address *
get_address (const Exits *self, guint64 guest_ip, guint64 context)
{
  return get_entry (self, ADDRESSES, (Key){ .guest_ip = guest_ip, context }, sizeof (Address));
}

static void
take_place (const Exits *self, const KpInput *input)
{
  Address *address;
  KpPlaceRow row;
  Place *place;

  kp_input_read_row (input, &row, sizeof row);
  address = get_address (self, row.guest_ip, row.context);
  if (input->kind == KP_INPUT_SAMPLE) {
    kp_stack_unref (address->stack);
    address->stack = kp_stacks_take (self->context->stacks, input);
    return;
  }
  place = get_entry (self, PLACES,
                     (Key){ input->tid, row.code, row.access % KP_N_ACCESSES, row.address,
                            row.guest_ip, row.context },
                     sizeof *place);
  if (input->form == KP_EXITS_OPEN) {
    place->open = row;
    return;
  }
  if (place->ended.born_ns != 0 && place->ended.born_ns != row.born_ns)
    place->paid = (KpPlaceRow){ 0 };
  place->ended = row;
}

static void
take_spread (const Exits *self, const KpInput *input)
{
  KpSpreadRow row;
  Spread *spread;

  kp_input_read_row (input, &row, sizeof row);
  spread = get_entry (self, SPREADS, (Key){ input->tid, row.code }, sizeof *spread);
  memcpy (spread->total.buckets, row.buckets, sizeof row.buckets);
  if (!self->context->has_begun)
    spread->paid = spread->total;
}

static void
take_vcpu (Exits *self, const KpInput *input)
{
  Vcpu *vcpu = get_entry (self, VCPUS, (Key){ input->tid }, sizeof *vcpu);
  KpVcpuRow row;

  kp_input_read_row (input, &row, sizeof row);
  self->isa = (KpIsa) row.isa;
  self->stride = row.stride;
  self->is_count_partial |= vcpu->n_exits == 0 || row.n_exits == 0;
  self->n_counted += kp_take_gain (row.n_exits, &vcpu->n_exits);
}

static void
feed (gpointer self, const KpInput *input)
{
  if (input->form == KP_EXITS_SPREAD)
    take_spread (self, input);
  else if (input->form == KP_EXITS_VCPU)
    take_vcpu (self, input);
  else
    take_place (self, input);
}

static void
take_gain (gpointer key, gpointer unused, gpointer gains)
{
  Place *place = key;
  const Gain gain = {
    place->entry.key,
    kp_take_gain (place->ended.count + place->open.count, &place->paid.count),
    kp_take_gain (place->ended.time_ns + place->open.time_ns, &place->paid.time_ns),
  };

  place->open = (KpPlaceRow){ 0 };
  if (gain.count + gain.time_ns > 0)
    g_array_append_val (gains, gain);
}

/* In a storm, each sampled exit already stands for those that were skipped, so this changes little.
 */
static void
fit_to_kvms_count (Exits *self)
{
  Gain *gains = (Gain *) self->gains->data;
  const KpParts counts = KP_PARTS_IN (gains, self->gains->len, count);
  const KpParts times = KP_PARTS_IN (gains, self->gains->len, time_ns);
  const double n_measured = (double) kp_parts_sum (counts);
  const double doubt = MOST_STANDARD_ERRORS * sqrt (n_measured * (double) self->stride);
  guint64 n_exits = self->n_counted;

  /* Some kernels, such as 6.1, leave the exits of their fast paths out of the count. */
  if (self->stride == 0 || self->is_count_partial || n_measured - doubt > (double) n_exits)
    n_exits = (guint64) n_measured;
  n_exits += self->n_unshared;
  self->n_unshared = kp_parts_fit (counts, n_exits) ? 0 : n_exits;
  if (n_measured > 0)
    kp_parts_fit (times,
                  kp_figure_round ((double) kp_parts_sum (times) * (double) n_exits / n_measured));
}

static int
compare_counts (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const Gain *) left)->count, ((const Gain *) right)->count);
}

static int
compare_keys (gconstpointer left, gconstpointer right)
{
  return memcmp (left, right, sizeof (Key));
}

/* Returns: how many of @gains, from the first on, agree in the first @size bytes of their keys. */
static guint
count_alike (const Gain *gains, const Gain *end, gsize size)
{
  guint count = 1;

  while (gains + count < end && memcmp (gains, gains + count, size) == 0)
    count++;
  return count;
}

static KpHistogram
sum_gains (Gain *gains, guint n_gains)
{
  return (KpHistogram){ kp_parts_sum (KP_PARTS_IN (gains, n_gains, count)),
                        kp_parts_sum (KP_PARTS_IN (gains, n_gains, time_ns)) };
}

static void
write_reason (const Exits *self, KpLiveThread *vcpu, Gain *gains, guint n_gains)
{
  g_autofree char *reason = kp_exit_reason_name (self->isa, gains->key.code);
  Spread *spread =
      get_entry (self, SPREADS, (Key){ gains->key.tid, gains->key.code }, sizeof *spread);
  KpHistogram all = sum_gains (gains, n_gains);
  KpWriter *writer = self->context->writer;

  memcpy (all.buckets, kp_histogram_take_gain (&spread->total, &spread->paid).buckets,
          sizeof all.buckets);
  kp_parts_fit (KP_PARTS (all.buckets, KP_HISTOGRAM_BUCKETS), all.count);
  kp_writer_add_tally (writer, &vcpu->thread,
                       &(KpTallyKey){ KP_TALLY_EXIT, reason, gains->key.code }, &all);

  for (guint i = 0, n_alike; i < n_gains; i += n_alike) {
    const KpTallyKey key = { place_tallies[gains[i].key.access], reason, gains[i].key.address };
    KpStack *stack = get_address (self, gains[i].key.guest_ip, gains[i].key.context)->stack;

    n_alike = count_alike (gains + i, gains + n_gains, sizeof (Key));
    all = sum_gains (gains + i, n_alike);
    if (stack != NULL)
      kp_stack_add_tally (stack, vcpu, &key, all.count, all.sum);
    else
      kp_writer_add_tally (writer, &vcpu->thread, &key, &all);
  }
}

static void
write_vcpu (const Exits *self, Gain *gains, guint n_gains)
{
  KpLiveThread *vcpu = kp_record_get_thread (self->context, gains->key.tid);

  kp_parts_limit (KP_PARTS_IN (gains, n_gains, time_ns),
                  vcpu->spent_ns[KP_STATE_KVM] + vcpu->spent_ns[KP_STATE_RUNNING]);
  for (guint i = 0, n_alike; i < n_gains; i += n_alike) {
    n_alike = count_alike (gains + i, gains + n_gains, offsetof (Key, access));
    write_reason (self, vcpu, gains + i, n_alike);
  }
}

static void
write_gains (Exits *self)
{
  Gain *gains = (Gain *) self->gains->data;
  const guint n_gains = self->gains->len;

  fit_to_kvms_count (self);
  g_array_sort (self->gains, compare_counts);
  for (guint i = MAX_PLACES; i < n_gains; i++)
    gains[i].key = (Key){ gains[i].key.tid, gains[i].key.code, .guest_ip = KP_UNKNOWN_IP };
  g_array_sort (self->gains, compare_keys);
  for (guint i = 0, n_alike; i < n_gains; i += n_alike) {
    n_alike = count_alike (gains + i, gains + n_gains, offsetof (Key, code));
    write_vcpu (self, gains + i, n_alike);
  }
}

static gboolean
is_stale (gpointer entry, gpointer unused, gpointer context)
{
  return kp_record_is_stale (context, ((const Entry *) entry)->seen_ns);
}

static void
mark (gpointer data)
{
  Exits *self = data;

  g_hash_table_foreach (self->tables[PLACES], take_gain, g_array_set_size (self->gains, 0));
  if (self->context->has_begun)
    write_gains (self);
  self->n_counted = 0;
  self->is_count_partial = FALSE;
  for (guint i = 0; i < N_TABLES; i++)
    g_hash_table_foreach_remove (self->tables[i], is_stale, self->context);
}

static void
close_subject (gpointer data)
{
  Exits *self = data;

  for (guint i = 0; i < N_TABLES; i++)
    g_hash_table_unref (self->tables[i]);
  g_array_unref (self->gains);
  g_free (self);
}

const KpSubject kp_exits_subject = { open_subject, feed, mark, close_subject };
