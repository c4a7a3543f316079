#include "src/perfdata/counts.h"

#include "src/base/hash.h"
#include "src/perfdata/sample.h"

/* Beyond this many, the reading of a new counter gives no sample. */
#define MAX_COUNTERS (1 << 22)

typedef struct {
  guint64 id;
  guint32 tid; /* 0 unless each thread has a count of its own under this id. */
  guint64 value;
} Counter;

struct _KpPerfCounts {
  const KpPerfHeader *header;
  KpPerfRecordFunc take;
  gpointer data;
  GHashTable *counters;
};

static guint
hash_counter (gconstpointer key)
{
  const Counter *counter = key;

  return kp_hash_u64 (counter->id ^ (guint64) counter->tid << 32);
}

static gboolean
counters_equal (gconstpointer left, gconstpointer right)
{
  const Counter *a = left, *b = right;

  return a->id == b->id && a->tid == b->tid;
}

KpPerfCounts *
kp_perf_counts_new (const KpPerfHeader *header, KpPerfRecordFunc take, gpointer data)
{
  KpPerfCounts *self = g_new (KpPerfCounts, 1);

  *self = (KpPerfCounts){ header, take, data,
                          g_hash_table_new_full (hash_counter, counters_equal, g_free, NULL) };
  return self;
}

void
kp_perf_counts_free (KpPerfCounts *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->counters);
  g_free (self);
}

static guint64
measure_gain (KpPerfCounts *self, const Counter *now)
{
  Counter *last = g_hash_table_lookup (self->counters, now);
  guint64 gain = now->value;

  if (last == NULL) {
    if (g_hash_table_size (self->counters) == MAX_COUNTERS)
      return 0;
    g_hash_table_add (self->counters, g_memdup2 (now, sizeof *now));
    return gain;
  }
  /* One that has fallen is that of a new thread with an old one's id. */
  if (now->value >= last->value)
    gain -= last->value;
  last->value = now->value;
  return gain;
}

void
kp_perf_counts_take (gpointer data, const KpPerfEvent *event, const KpPerfRecord *record)
{
  KpPerfCounts *self = data;
  /* From Linux 6.12 such an event may be inherited, and then reads only its own thread's count. */
  Counter now = { .tid = event->attr.inherit ? record->tid : 0 };
  guint n_read = 0;

  while (record->type == PERF_RECORD_SAMPLE &&
         kp_perf_sample_get_counter (record, n_read, &now.id, &now.value)) {
    const KpPerfEvent *counted = kp_perf_header_find_event_by_id (self->header, now.id);
    KpPerfRecord sample = *record;

    /* An old pipe lists no ids, but the first counter is always the sampling one. */
    if (n_read++ == 0 && counted == NULL)
      counted = event;
    sample.sample.period = counted != NULL ? measure_gain (self, &now) : 0;
    if (sample.sample.period > 0)
      self->take (self->data, counted, &sample);
  }
  if (n_read == 0)
    self->take (self->data, event, record);
}
