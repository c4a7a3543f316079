#include "src/profile/fold.h"

#include <string.h>

#include "src/base/hash.h"
#include "src/base/time.h"
#include "src/profile/disk-marks.h"
#include "src/profile/facts.h"
#include "src/profile/queue-marks.h"
#include "src/profile/range.h"
#include "src/profile/spells.h"
#include "src/profile/wait-links.h"

/* About a million ticks, or half as many waits. */
#define MAX_DETAILED_BYTES (18 << 20)
/* A timeline starts with this many slices, and halves them whenever it has too many rows. */
#define TIMELINE_SLICES 256
#define BY_THE_CHUNK (TIMELINE_SLICES + 1) /* In place of a number of slices. */
/* Histograms are large and the places of exits many, so a long recording keeps fewer of those. */
#define HISTOGRAM_SLICES 32
#define PLACE_SLICES 8
#define MAX_TIMELINE_EVENTS (1 << 19)
#define MAX_TIMELINE_TALLIES (1 << 18)

/* Finds rows in one of the profile's arrays. GHashTable would need each at a fixed address. */
typedef struct {
  GArray *rows;
  guint32 *slots; /* A row's index + 1. */
  guint n_slots;
  guint64 n_slices;
  guint (*hash) (const KpFold *, gconstpointer row);
  gboolean (*merge) (const KpFold *, gpointer row, gconstpointer other); /* If they are alike. */
} Table;

struct _KpFold {
  KpProfile *profile;
  KpDetail detail;
  gboolean keeps_events;
  KpCutter cutter;
  KpSpan span; /* The range, up to the profile's end. */
  guint64 own_pid;
  gboolean has_queue_events;
  Table events;
  Table tallies;
  KpDiskMarks *disk_marks;
  KpSpellFinder *spells;
};

KpSpan
kp_span_slice (KpSpan span, guint64 index, guint64 n_slices)
{
  const guint64 seconds = kp_span_length (span) / KP_NS_PER_S;

  if (index >= n_slices)
    return (KpSpan){ span.from_ns + seconds * KP_NS_PER_S, span.to_ns };
  return (KpSpan){ span.from_ns + seconds * index / n_slices * KP_NS_PER_S,
                   span.from_ns + seconds * (index + 1) / n_slices * KP_NS_PER_S };
}

/* What follows the last whole second is a slice of its own. */
static guint64
find_slice (const KpFold *self, guint64 time_ns, guint64 n_slices)
{
  const guint64 seconds = kp_span_length (self->span) / KP_NS_PER_S;
  const guint64 second = (time_ns - self->span.from_ns) / KP_NS_PER_S;

  return second < seconds ? ((second + 1) * n_slices - 1) / seconds : n_slices;
}

static void
spread_over_slice (const KpFold *self, KpEvent *event)
{
  const guint64 n_slices = self->events.n_slices;
  const KpSpan slice =
      kp_span_slice (self->span, find_slice (self, event->time_ns, n_slices), n_slices);

  event->time_ns = slice.from_ns;
  event->span_ns = kp_span_length (slice);
}

static guint
hash_event (const KpFold *self, gconstpointer row)
{
  const KpEvent *event = row;

  return kp_hash_u64 ((guint64) event->thread_id << 32 | event->stack) +
         31 * kp_hash_u64 (event->time_ns);
}

static gboolean
merge_events (const KpFold *self, gpointer row, gconstpointer other)
{
  KpEvent *a = row;
  const KpEvent *b = other;

  if (a->stack != b->stack || a->thread_id != b->thread_id || a->time_ns != b->time_ns ||
      a->kind != b->kind || a->flags != b->flags || a->request.disk != b->request.disk ||
      a->request.op != b->request.op || a->holder_tid != b->holder_tid)
    return FALSE;
  a->count += MIN (b->count, G_MAXUINT32 - a->count);
  a->weight_ns += b->weight_ns;
  return TRUE;
}

static gboolean
is_on_timeline (const KpTally *tally)
{
  return g_str_equal (tally->key.name, KP_TALLY_BUDGET) ||
         g_str_equal (tally->key.name, KP_TALLY_GUEST_COUNTER) ||
         g_str_equal (tally->key.name, KP_TALLY_GUEST_THROTTLED) ||
         g_str_has_prefix (tally->key.name, KP_TALLY_NET);
}

/* Returns: in how many slices the page can use @tally at most; 0 if it needs only the total. */
static guint64
count_page_slices (const KpTally *tally)
{
  const char *name = tally->key.name;

  if (kp_tally_is_exit_place (name))
    return PLACE_SLICES;
  if (g_str_equal (name, KP_TALLY_EXIT) || g_str_has_prefix (name, "disk."))
    return HISTOGRAM_SLICES;
  return is_on_timeline (tally) ? TIMELINE_SLICES : 0;
}

static guint64
find_tally_slice (const KpFold *self, const KpTally *tally)
{
  const guint64 most_slices =
      self->detail == KP_DETAIL_TIMELINE ? count_page_slices (tally) : KP_MAX_SLICES;

  if (most_slices == 0)
    return 0;
  if (self->tallies.n_slices == BY_THE_CHUNK)
    return tally->from_ns;
  return find_slice (self, tally->from_ns + (tally->to_ns - tally->from_ns) / 2,
                     MIN (self->tallies.n_slices, most_slices));
}

static guint
hash_tally (const KpFold *self, gconstpointer row)
{
  return kp_tally_key_hash (row) + 31 * kp_hash_u64 (find_tally_slice (self, row));
}

static void
merge_buckets (KpTally *self, const KpTally *other)
{
  const guint first =
      self->n_buckets > 0 ? MIN (self->first_bucket, other->first_bucket) : other->first_bucket;
  const guint end =
      MAX (self->first_bucket + self->n_buckets, other->first_bucket + other->n_buckets);
  guint64 *buckets = (guint64 *) self->buckets;

  if (end - first > self->n_buckets) {
    buckets = g_new0 (guint64, end - first);
    for (guint i = 0; i < self->n_buckets; i++)
      buckets[self->first_bucket - first + i] = self->buckets[i];
    g_free ((gpointer) self->buckets);
    self->buckets = buckets;
    self->first_bucket = first;
    self->n_buckets = end - first;
  }
  for (guint i = 0; i < other->n_buckets; i++)
    buckets[other->first_bucket - first + i] += other->buckets[i];
}

static gboolean
merge_tallies (const KpFold *self, gpointer row, gconstpointer other)
{
  KpTally *a = row;
  const KpTally *b = other;

  if (!kp_tally_keys_equal (a, b) || find_tally_slice (self, a) != find_tally_slice (self, b))
    return FALSE;
  a->from_ns = MIN (a->from_ns, b->from_ns);
  a->to_ns = MAX (a->to_ns, b->to_ns);
  a->count += b->count;
  a->sum += b->sum;
  if (b->n_buckets > 0)
    merge_buckets (a, b);
  return TRUE;
}

static gpointer
get_row (const Table *table, gsize index)
{
  return table->rows->data + index * g_array_get_element_size (table->rows);
}

/* Returns: FALSE if there is no row like @row, which must then become the one at @index. */
static gboolean
merge_row (const KpFold *self, Table *table, gconstpointer row, guint index)
{
  guint slot = kp_hash_u64 (table->hash (self, row)) % table->n_slots;

  for (; table->slots[slot] != 0; slot = (slot + 1) % table->n_slots)
    if (table->merge (self, get_row (table, table->slots[slot] - 1), row))
      return TRUE;
  table->slots[slot] = index + 1;
  return FALSE;
}

/* Makes room for more rows, and merges those that have come to share a slice. */
static void
rebuild (const KpFold *self, Table *table)
{
  const gsize size = g_array_get_element_size (table->rows);
  guint n_kept = 0;

  g_free (table->slots);
  table->n_slots = 4 * table->rows->len + 1024;
  table->slots = g_new0 (guint32, table->n_slots);
  for (guint i = 0; i < table->rows->len; i++) {
    guint8 row[MAX (sizeof (KpEvent), sizeof (KpTally))];

    if (merge_row (self, table, get_row (table, i), n_kept))
      continue;
    /* The merged rows gather at the end, where the array frees what they own. */
    memcpy (row, get_row (table, i), size);
    memmove (get_row (table, i), get_row (table, n_kept), size);
    memcpy (get_row (table, n_kept++), row, size);
  }
  g_array_set_size (table->rows, n_kept);
}

/* Returns: whether @table's slices have changed. */
static gboolean
coarsen (const KpFold *self, Table *table, guint max_rows)
{
  if (self->detail != KP_DETAIL_TIMELINE || table->rows->len <= max_rows || table->n_slices <= 1)
    return FALSE;
  table->n_slices = 1U << (g_bit_storage (table->n_slices - 1) - 1);
  return TRUE;
}

KpFold *
kp_fold_new (KpProfile *profile, KpSpan range, KpDetail detail, guint64 event_bytes)
{
  const KpSpan span = kp_span_clip (range, (KpSpan){ 0, kp_profile_get_duration_ns (profile) });
  const guint64 most_slices = detail == KP_DETAIL_TIMELINE ? TIMELINE_SLICES
                              : detail == KP_DETAIL_SLICES ? KP_MAX_SLICES
                                                           : 1;
  const guint64 n_slices = MIN (kp_span_length (span) / KP_NS_PER_S, most_slices);
  const char *pid = kp_profile_get_fact (profile, KP_FACT_PID);
  KpFold *self = g_new (KpFold, 1);

  *self = (KpFold){
    profile,
    detail,
    detail == KP_DETAIL_ALL || (detail == KP_DETAIL_TIMELINE && event_bytes <= MAX_DETAILED_BYTES),
    kp_cutter_new (profile, range),
    span,
    pid != NULL ? g_ascii_strtoull (pid, NULL, 10) : 0,
    kp_profile_get_fact (profile, KP_FACT_QUEUE) != NULL,
    { (GArray *) kp_profile_get_events (profile), NULL, 0, n_slices, hash_event, merge_events },
    { (GArray *) kp_profile_get_tallies (profile), NULL, 0, n_slices, hash_tally, merge_tallies },
    kp_disk_marks_new (profile),
    kp_spell_finder_new (profile, range),
  };
  /* Slices nest only if their number is a power of two. */
  if (detail == KP_DETAIL_TIMELINE && n_slices > 0)
    self->events.n_slices = 1U << (g_bit_storage (n_slices) - 1);
  if (detail == KP_DETAIL_TIMELINE && n_slices < TIMELINE_SLICES)
    self->tallies.n_slices = BY_THE_CHUNK;
  rebuild (self, &self->events);
  rebuild (self, &self->tallies);
  return self;
}

void
kp_fold_free (KpFold *self)
{
  if (self == NULL)
    return;
  kp_spell_finder_free (self->spells);
  kp_disk_marks_free (self->disk_marks);
  kp_cutter_clear (&self->cutter);
  g_free (self->events.slots);
  g_free (self->tallies.slots);
  g_free (self);
}

void
kp_fold_add_event (KpFold *self, const KpEvent *event)
{
  Table *table = &self->events;
  KpEvent kept = *event;

  if (kept.kind == KP_EVENT_IO)
    kept.stack = kp_disk_marks_add (self->disk_marks, &kept);
  else if (kept.kind == KP_EVENT_QUEUE)
    kept.stack = kp_queue_marks_add (self->profile, &kept);
  kp_spell_finder_add_event (self->spells, &kept);
  if (!kp_cutter_cut_event (&self->cutter, &kept))
    return;
  if (self->keeps_events) {
    kp_profile_add_event (self->profile, &kept);
    return;
  }
  spread_over_slice (self, &kept);
  if (merge_row (self, table, &kept, table->rows->len))
    return;
  kp_profile_add_event (self->profile, &kept);
  if (coarsen (self, table, MAX_TIMELINE_EVENTS)) {
    for (guint i = 0; i < table->rows->len; i++)
      spread_over_slice (self, get_row (table, i));
    rebuild (self, table);
  } else if (table->rows->len > table->n_slots / 2) {
    rebuild (self, table);
  }
}

void
kp_fold_add_tally (KpFold *self, const KpTally *tally)
{
  Table *table = &self->tallies;
  KpTally kept = *tally;
  KpEvent queueing;

  if (!self->has_queue_events && kp_queue_marks_make_event (self->profile, tally, &queueing))
    kp_fold_add_event (self, &queueing);
  kp_spell_finder_add_tally (self->spells, tally);
  if (!kp_cutter_cut_tally (&self->cutter, &kept))
    return;
  if (self->detail == KP_DETAIL_ALL) {
    kp_profile_add_tally (self->profile, &kept);
    return;
  }
  /* A host makes new PIDs without end, and all that a rival's tells is which VM it is. */
  if (kept.key.code != 0 && kept.key.code != self->own_pid &&
      g_str_equal (kept.key.name, KP_TALLY_RIVAL) &&
      kp_profile_get_neighbour (self->profile, kept.key.code) == NULL)
    kept.key.code = G_MAXUINT32;
  if (merge_row (self, table, &kept, table->rows->len))
    return;
  kp_profile_add_tally (self->profile, &kept);
  if (coarsen (self, table, MAX_TIMELINE_TALLIES) || table->rows->len > table->n_slots / 2)
    rebuild (self, table);
}

void
kp_fold_finish (KpFold *self)
{
  const guint64 grain_ns = kp_span_length (self->span) / MAX (self->events.n_slices, 1);

  kp_spell_finder_finish (self->spells);
  if (kp_profile_get_fact (self->profile, KP_FACT_GUEST_WAITS) != NULL)
    kp_profile_link_guest_waits (self->profile);
  kp_profile_set_loaded (self->profile, self->cutter.range, self->keeps_events ? 0 : grain_ns);
}
