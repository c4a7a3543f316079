#include "src/perfdata/sorter.h"

/* Old files and folders have no rounds. */
#define MAX_HELD_SIZE (256 << 20)
#define CACHE_LINE 64
#define PREFETCHED_STACK_SIZE 768

typedef struct {
  guint64 time_ns;
  gsize size;
  const KpPerfEvent *event;
  KpPerfRecord *record;
} Held;

struct _KpPerfSorter {
  KpPerfRecordFunc take;
  gpointer data;
  GArray *held;
  gsize held_size;
  guint64 latest_ns;
  guint64 last_round_ns; /* The latest time when the round before ended. */
};

static void
clear_held (gpointer data)
{
  g_free (((Held *) data)->record);
}

KpPerfSorter *
kp_perf_sorter_new (KpPerfRecordFunc take, gpointer data)
{
  KpPerfSorter *self = g_new (KpPerfSorter, 1);

  *self = (KpPerfSorter){ take, data, g_array_new (FALSE, FALSE, sizeof (Held)) };
  g_array_set_clear_func (self->held, clear_held);
  return self;
}

void
kp_perf_sorter_free (KpPerfSorter *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->held);
  g_free (self);
}

static int
compare_times (gconstpointer left, gconstpointer right)
{
  const Held *a = left, *b = right;

  return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

/* Waiting for a large file's bytes would otherwise take as long as unwinding them. */
static void
prefetch (const KpPerfRecord *record)
{
  if (record->type != PERF_RECORD_SAMPLE)
    return;
  __builtin_prefetch (record->sample.callchain.data);
  for (gsize i = 0; i < record->sample.user_regs.size; i += CACHE_LINE)
    __builtin_prefetch (record->sample.user_regs.data + i);
  for (gsize i = 0; i < MIN (record->sample.user_stack.size, PREFETCHED_STACK_SIZE);
       i += CACHE_LINE)
    __builtin_prefetch (record->sample.user_stack.data + i);
}

/* Hands over records up to @until_ns, for as long as more than @kept_size bytes are held. */
static void
release (KpPerfSorter *self, guint64 until_ns, gsize kept_size)
{
  guint n_released = 0;

  g_array_sort (self->held, compare_times); /* It is stable. */
  for (; n_released < self->held->len && self->held_size > kept_size; n_released++) {
    const Held *held = &g_array_index (self->held, Held, n_released);

    if (held->time_ns > until_ns)
      break;
    if (n_released + 2 < self->held->len)
      prefetch (held[2].record);
    self->take (self->data, held->event, held->record);
    self->held_size -= held->size;
  }
  g_array_remove_range (self->held, 0, n_released);
}

void
kp_perf_sorter_add (KpPerfSorter *self, const KpPerfEvent *event, const KpPerfRecord *record,
                    gboolean has_lasting_bytes)
{
  Held held = { .time_ns = record->time_ns, .size = sizeof *record, .event = event };

  /* Where only samples have times, the others keep their place among them. */
  if (!event->attr.sample_id_all && record->type != PERF_RECORD_SAMPLE)
    held.time_ns = self->latest_ns;
  if (held.time_ns == G_MAXUINT64)
    held.time_ns = 0;
  held.record = has_lasting_bytes ? g_memdup2 (record, sizeof *record)
                                  : kp_perf_record_copy (record, &held.size);
  g_array_append_val (self->held, held);
  self->held_size += held.size;
  self->latest_ns = MAX (self->latest_ns, held.time_ns);
  if (self->held_size > MAX_HELD_SIZE)
    release (self, G_MAXUINT64, MAX_HELD_SIZE / 2);
}

void
kp_perf_sorter_end_round (KpPerfSorter *self)
{
  release (self, self->last_round_ns, 0);
  self->last_round_ns = self->latest_ns;
}

void
kp_perf_sorter_finish (KpPerfSorter *self)
{
  release (self, G_MAXUINT64, 0);
}
