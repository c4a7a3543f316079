/* The counters of network interfaces. A tap's are read just ahead of a mark; those of its qdiscs
 * and of the guest come a moment after it. A guest chooses its own, so all are bounded. */
#include "src/base/compare.h"
#include "src/profile/facts.h"
#include "src/record/answers.h"

#define MAX_GAIN (1ull << 42)

/* A stray broadcast that nobody wants is no loss, even on an interface that has nothing else. */
#define LEAST_LOSSY_DROPS_PER_S 10

/* Of one interface, or one of its queues. */
typedef struct {
  KpNicRow row;
  gboolean is_fresh;
  guint64 serial;
  guint64 begun; /* A bit for each counter that has a baseline. */
  guint64 told;
  guint64 paid[KP_N_NET_COUNTERS];
} Meter;

typedef struct {
  GHashTable *meters; /* By their tallies' codes. */
  KpAnswers answers;

  /* The latest answer's. One that has none of its own adds its gains to the last of these. */
  GArray *chunks;
  guint64 read_ns;
  gboolean has_own_chunks;
} Side;

typedef struct {
  KpRecordContext *context;
  Side sides[KP_N_NET_SIDES];
} Net;

static gpointer
open_subject (KpRecordContext *context)
{
  Net self = { context };

  for (KpNetSide side = 0; side < KP_N_NET_SIDES; side++)
    self.sides[side] =
        (Side){ g_hash_table_new_full (NULL, NULL, NULL, g_free), kp_answers_new (context),
                g_array_new (FALSE, FALSE, sizeof (KpSpan)) };
  return g_memdup2 (&self, sizeof self);
}

static void
close_subject (gpointer data)
{
  Net *self = data;

  for (Side *side = self->sides; side < self->sides + KP_N_NET_SIDES; side++) {
    g_hash_table_unref (side->meters);
    kp_answers_clear (&side->answers);
    g_array_unref (side->chunks);
  }
  g_free (self);
}

static void
take_row (Side *side, const KpInput *input)
{
  KpNicRow row;
  gpointer code;

  kp_input_read_row (input, &row, sizeof row);
  if (row.nic > KP_NET_SOCKETS || row.queue > KP_MAX_NIC_QUEUES)
    return;
  code = GSIZE_TO_POINTER (kp_net_make_code (row.nic, row.queue));
  if (!g_hash_table_contains (side->meters, code))
    g_hash_table_insert (side->meters, code, g_new0 (Meter, 1));
  ((Meter *) g_hash_table_lookup (side->meters, code))->row = row;
  ((Meter *) g_hash_table_lookup (side->meters, code))->is_fresh = TRUE;
}

/* A counter that has fallen belongs to something that was replaced, such as a qdisc.
 * Returns: FALSE if the row is only a baseline. */
static gboolean
take_gains (Meter *meter, guint64 gains[KP_N_NET_COUNTERS])
{
  const KpNicRow *row = &meter->row;
  gboolean has_gains;

  if (meter->begun == 0 ? row->is_new : meter->serial != row->serial) {
    memset (meter->paid, 0, sizeof meter->paid);
    meter->begun = G_MAXUINT64;
  }
  meter->serial = row->serial;
  for (KpNetCounter counter = 0; counter < KP_N_NET_COUNTERS; counter++) {
    if (!(row->known >> counter & 1))
      continue;
    if (meter->begun >> counter & 1)
      gains[counter] = MIN (kp_excess (row->values[counter], meter->paid[counter]), MAX_GAIN);
    meter->paid[counter] = row->values[counter];
  }
  has_gains = (meter->begun & row->known) != 0;
  meter->begun |= row->known;
  return has_gains;
}

static gboolean
is_lossy (guint64 n_drops, guint64 n_packets, guint64 time_ns)
{
  return n_drops * 100 >= (n_drops + n_packets) * KP_LOSSY_PERCENT && n_drops > 0 &&
         n_drops >= time_ns / (KP_NS_PER_S / LEAST_LOSSY_DROPS_PER_S);
}

/* A range may have lossy seconds among good ones, which its sums would hide. */
static void
add_times (const KpNicRow *row, guint64 time_ns, guint64 gains[KP_N_NET_COUNTERS])
{
  gains[KP_NET_COVERED_NS] = time_ns;
  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    const guint64 n_packets = gains[KP_NET_PACKETS + way];

    if (is_lossy (gains[KP_NET_DROPS + way], n_packets, time_ns))
      gains[KP_NET_LOSSY_NS] = time_ns;
    if ((row->held >> way & 1) || gains[KP_NET_LIMIT_DROPS + way] > 0)
      gains[KP_NET_LIMITED_NS + way] = time_ns;
  }
}

/* Tells a count of none from no count. */
static void
note_known (const Net *self, Meter *meter)
{
  g_autoptr (GString) ids = NULL;
  g_autofree char *key = NULL;

  if ((meter->row.known & ~meter->told) == 0 || meter->row.nic == KP_NET_SOCKETS)
    return;
  meter->told |= meter->row.known;
  ids = g_string_new (NULL);
  for (KpNetCounter counter = 0; counter < KP_N_NET_COUNTERS; counter++)
    if (meter->told >> counter & 1)
      g_string_append_printf (ids, "%s%s", ids->len > 0 ? " " : "", kp_net_counter_ids[counter]);
  key = g_strdup_printf (KP_FACT_NIC_FORMAT, (guint) meter->row.nic, KP_NIC_GUEST_COUNTERS);
  kp_writer_set_fact (self->context->writer, key, "%s", ids->str);
}

static void
write_gain (const Net *self, const Side *side, const KpTallyKey *key, guint64 gain)
{
  if (gain > 0)
    kp_answers_write_gain (&side->answers, side->chunks, side->read_ns, key,
                           &(KpHistogram){ .sum = gain });
}

static void
settle_meter (const Net *self, KpNetSide id, Meter *meter)
{
  const Side *side = &self->sides[id];
  const KpNicRow *row = &meter->row;
  guint64 gains[KP_N_NET_COUNTERS] = { 0 };

  meter->is_fresh = FALSE;
  if (!take_gains (meter, gains) || side->chunks->len == 0)
    return;
  if (row->queue == 0 && side->has_own_chunks)
    add_times (row, side->read_ns, gains);
  if (row->queue == 0 && id == KP_NET_GUEST)
    note_known (self, meter);
  for (KpNetCounter counter = 0; counter < KP_N_NET_COUNTERS; counter++)
    write_gain (self, side,
                &(KpTallyKey){ kp_net_tallies[id], kp_net_counter_ids[counter],
                               kp_net_make_code (row->nic, row->queue) },
                gains[counter]);
}

/* A guest is also asked just before the first mark. The answer that is nearer to it is the
 * baseline. */
static gboolean
has_better_baseline (const Net *self, const Side *side, guint64 time_ns)
{
  const guint64 start_ns = self->context->start_ns, earlier_ns = side->answers.answered_ns;

  return self->context->has_begun && self->context->to_ns == start_ns && earlier_ns != 0 &&
         kp_excess (start_ns, earlier_ns) < kp_excess (time_ns, start_ns);
}

static void
settle (Net *self, KpNetSide id, guint64 time_ns)
{
  Side *side = &self->sides[id];
  GHashTableIter iter;
  Meter *meter;

  if (has_better_baseline (self, side, time_ns))
    return;
  side->has_own_chunks = kp_answers_choose (&side->answers, time_ns, &side->chunks, &side->read_ns);
  g_hash_table_iter_init (&iter, side->meters);
  while (g_hash_table_iter_next (&iter, NULL, (gpointer *) &meter))
    if (meter->is_fresh)
      settle_meter (self, id, meter);
}

static void
take_full_socket (const Net *self, const KpInput *input)
{
  KpCountRow row;

  kp_input_read_row (input, &row, sizeof row);
  write_gain (
      self, &self->sides[KP_NET_GUEST],
      &(KpTallyKey){ KP_TALLY_NET_SOCKET, kp_record_admit_label (self->context, input), row.code },
      MIN (row.count, MAX_GAIN));
}

static void
feed (gpointer data, const KpInput *input)
{
  Net *self = data;

  self->context->has_network = TRUE;
  if (input->form < KP_N_NET_SIDES)
    take_row (&self->sides[input->form], input);
  else if (input->form == KP_NET_QDISCS_READ)
    settle (self, KP_NET_QDISC, input->time_ns);
  else if (input->form == KP_NET_GUEST_READ)
    settle (self, KP_NET_GUEST, input->time_ns);
  else if (input->form == KP_NET_FULL_SOCKET)
    take_full_socket (self, input);
  else if (input->tid != 0)
    kp_record_get_thread (self->context, input->tid)->moves_packets = TRUE;
}

static void
mark (gpointer data)
{
  Net *self = data;

  for (KpNetSide side = 0; side < KP_N_NET_SIDES; side++)
    kp_answers_mark (&self->sides[side].answers);
  settle (self, KP_NET_TAP, self->context->to_ns);

  /* A side that had nothing to tell has had no answers, so its first one is of this chunk alone. */
  for (KpNetSide side = 0; side < KP_N_NET_SIDES; side++)
    if (g_hash_table_size (self->sides[side].meters) == 0)
      kp_answers_keep_last (&self->sides[side].answers);
}

const KpSubject kp_net_subject = { open_subject, feed, mark, close_subject };
