#include "src/report/html-data.h"

#include "src/analysis/losses.h"
#include "src/analysis/metrics.h"
#include "src/analysis/task-wait.h"
#include "src/base/compress.h"
#include "src/base/encode.h"
#include "src/base/time.h"
#include "src/profile/guest-counters.h"
#include "src/report/html-tree.h"
#include "src/report/sections.h"

#define MAX_COLUMNS 6

typedef struct {
  guint n_columns;
  guint64 n_rows;
  GByteArray *columns[MAX_COLUMNS];
  guint64 last_time;
} Table;

enum {
  TABLE_STACKS,
  TABLE_TICKS,
  TABLE_SPANS,
  TABLE_STATES,
  TABLE_CHUNKS,
  TABLE_COUNTERS,
  N_TABLES
};

struct _KpPageData {
  KpPageTree *tree;
  Table tables[N_TABLES];
  GPtrArray *threads;
  GPtrArray *processes;
  GHashTable *numbers; /* Of each KpThread, KpProcess and KpStackTotal. */
  gboolean is_coarse;
};

KpPageData *
kp_page_data_new (void)
{
  KpPageData *self = g_new (KpPageData, 1);

  *self = (KpPageData){ kp_page_tree_new (),
                        { { 6 }, { 3 }, { 5 }, { 5 }, { 2 }, { 5 } },
                        g_ptr_array_new (),
                        g_ptr_array_new (),
                        g_hash_table_new (NULL, NULL) };
  for (guint i = 0; i < N_TABLES; i++)
    for (guint j = 0; j < MAX_COLUMNS; j++)
      self->tables[i].columns[j] = g_byte_array_new ();
  return self;
}

void
kp_page_data_free (KpPageData *self)
{
  if (self == NULL)
    return;
  for (guint i = 0; i < N_TABLES; i++)
    for (guint j = 0; j < MAX_COLUMNS; j++)
      g_byte_array_unref (self->tables[i].columns[j]);
  g_hash_table_unref (self->numbers);
  g_ptr_array_unref (self->processes);
  g_ptr_array_unref (self->threads);
  kp_page_tree_free (self->tree);
  g_free (self);
}

static void
add_row (Table *table, const guint64 values[MAX_COLUMNS])
{
  for (guint i = 0; i < table->n_columns; i++)
    kp_encode_varint (table->columns[i], values[i]);
  table->n_rows++;
}

/* Returns: the zigzag difference from the row before. */
static guint64
step_to (Table *table, guint64 time)
{
  const guint64 last = table->last_time;

  table->last_time = time;
  return time >= last ? 2 * (time - last) : 2 * (last - time) - 1;
}

static guint
get_number (const KpPageData *self, gconstpointer thing)
{
  return GPOINTER_TO_UINT (g_hash_table_lookup (self->numbers, thing));
}

/* Returns: its number, from 1; or 0 for NULL. */
static guint
add_process (KpPageData *self, const KpProcess *process)
{
  if (process != NULL && !g_hash_table_contains (self->numbers, process)) {
    g_ptr_array_add (self->processes, (gpointer) process);
    g_hash_table_insert (self->numbers, (gpointer) process,
                         GUINT_TO_POINTER (self->processes->len));
  }
  return get_number (self, process);
}

static void
add_threads (KpPageData *self, const GPtrArray *threads)
{
  for (guint i = 0; i < threads->len; i++) {
    g_hash_table_insert (self->numbers, threads->pdata[i], GUINT_TO_POINTER (self->threads->len));
    g_ptr_array_add (self->threads, threads->pdata[i]);
  }
}

static void
add_stacks (KpPageData *self, const KpSelection *selection, gboolean is_before)
{
  Table *table = &self->tables[TABLE_STACKS];

  add_threads (self, kp_selection_get_threads (selection));
  add_threads (self, kp_selection_get_wait_threads (selection));
  for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++) {
    const GPtrArray *totals = kp_selection_get_stacks (selection, view);

    for (guint i = 0; i < totals->len; i++) {
      const KpStackTotal *total = totals->pdata[i];

      g_hash_table_insert (self->numbers, totals->pdata[i], GUINT_TO_POINTER (table->n_rows));
      add_row (table, (guint64[MAX_COLUMNS]){ view, get_number (self, total->thread),
                                              kp_page_tree_add (self->tree, selection, view, total),
                                              total->is_idle, is_before,
                                              add_process (self, total->process) });
    }
  }
}

static void
add_event (gpointer data, const KpEvent *event, const KpStackTotal *total)
{
  KpPageData *self = data;
  const guint stack = get_number (self, total);
  Table *ticks = &self->tables[TABLE_TICKS], *spans = &self->tables[TABLE_SPANS];

  /* The page's ranges are whole milliseconds, so ticks need no more. */
  if (event->kind == KP_EVENT_CPU && event->count == 1 && event->span_ns == 0)
    add_row (ticks, (guint64[MAX_COLUMNS]){ stack, step_to (ticks, event->time_ns / KP_NS_PER_MS),
                                            event->weight_ns });
  else
    add_row (spans, (guint64[MAX_COLUMNS]){ stack, step_to (spans, event->time_ns), event->span_ns,
                                            event->weight_ns, event->count });
}

/* No event says when a thread had no CPU, but the budget does, by the second. It is also finer than
 * the events of a long recording. */
static void
add_state (gpointer data, const KpTally *tally, const KpThread *thread)
{
  static const char *const states[] = {
    KP_BUDGET_RUN_QUEUE, KP_BUDGET_THROTTLED, KP_BUDGET_BLOCKED,
    KP_BUDGET_GUEST,     KP_BUDGET_KVM,       KP_BUDGET_RUNNING
  };
  KpPageData *self = data;

  for (guint i = 0; thread != NULL && i < (self->is_coarse ? G_N_ELEMENTS (states) : 2); i++)
    if (g_str_equal (tally->key.label, states[i]))
      add_row (&self->tables[TABLE_STATES],
               (guint64[MAX_COLUMNS]){ get_number (self, thread), tally->from_ns / KP_NS_PER_MS,
                                       tally->to_ns / KP_NS_PER_MS, i, tally->sum });
}

/* The throttling of all cgroups is one more counter, after the kernel's own. */
static void
add_counter (gpointer data, const KpTally *tally, const KpThread *unused)
{
  const gboolean is_throttling = g_str_equal (tally->key.name, KP_TALLY_GUEST_THROTTLED);
  const KpGuestCounter counter =
      is_throttling ? KP_N_GUEST_COUNTERS : kp_guest_counter_find (tally->key.label);
  KpPageData *self = data;

  if (is_throttling || counter < KP_N_GUEST_COUNTERS)
    add_row (&self->tables[TABLE_COUNTERS],
             (guint64[MAX_COLUMNS]){ counter, tally->from_ns / KP_NS_PER_MS,
                                     tally->to_ns / KP_NS_PER_MS, is_throttling ? 0 : tally->count,
                                     tally->sum });
}

static void
add_chunks (KpPageData *self, const KpSelection *selection)
{
  const GArray *chunks = kp_profile_get_chunks (kp_selection_get_profile (selection));

  for (guint i = 0; i < chunks->len && !self->is_coarse; i++) {
    const KpSpan chunk =
        kp_span_clip (g_array_index (chunks, KpSpan, i), kp_selection_get_range (selection));

    if (kp_span_length (chunk) > 0)
      add_row (&self->tables[TABLE_CHUNKS], (guint64[MAX_COLUMNS]){ chunk.from_ns, chunk.to_ns });
  }
}

void
kp_page_data_add_events (KpPageData *self, const KpSelection *selection)
{
  self->is_coarse = kp_profile_get_grain_ns (kp_selection_get_profile (selection)) > 0;
  add_stacks (self, selection, FALSE);
  for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++)
    kp_selection_for_each_event (selection, view, add_event, self);
  kp_selection_for_each_tally (selection, KP_TALLY_BUDGET, add_state, self);
  kp_selection_for_each_tally (selection, KP_TALLY_GUEST_COUNTER, add_counter, self);
  kp_selection_for_each_tally (selection, KP_TALLY_GUEST_THROTTLED, add_counter, self);
  add_chunks (self, selection);
}

void
kp_page_data_add_side (KpPageData *self, const KpSelection *selection, gboolean is_before)
{
  add_stacks (self, selection, is_before);
  for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++) {
    const GPtrArray *totals = kp_selection_get_stacks (selection, view);
    const double divisor =
        kp_metrics_get_divisor (selection, view, kp_losses_measure (selection, view).scale);

    for (guint i = 0; i < totals->len; i++) {
      const KpStackTotal *total = totals->pdata[i];
      const double rate = (double) total->weight_ns / divisor;

      add_row (&self->tables[TABLE_SPANS], (guint64[MAX_COLUMNS]){ get_number (self, total), 0, 0,
                                                                   (guint64) rate, total->count });
    }
  }
}

void
kp_page_data_finish (KpPageData *self, JsonBuilder *json, GString *out)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  g_autoptr (GString) text = g_string_new (NULL);
  g_autofree char *base64 = NULL;

  kp_json_begin_array (json, "threads");
  for (guint i = 0; i < self->threads->len; i++) {
    kp_json_begin_object (json, NULL);
    kp_json_add_thread_members (json, self->threads->pdata[i]);
    kp_json_add_boolean (json, "of_guest", kp_thread_is_for_waits (self->threads->pdata[i]));
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_begin_array (json, "processes");
  for (guint i = 0; i < self->processes->len; i++) {
    kp_json_begin_object (json, NULL);
    kp_json_add_process_members (json, self->processes->pdata[i]);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_begin_array (json, "counter_ids");
  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++)
    kp_json_add_text (json, NULL, kp_guest_counter_kinds[counter].id);
  kp_json_add_text (json, NULL, "throttled");
  json_builder_end_array (json);
  kp_page_tree_add_names (self->tree, json);
  kp_json_finish (json, text);

  kp_encode_string (bytes, text->str);
  kp_page_tree_encode (self->tree, bytes);
  for (const Table *table = self->tables; table < self->tables + N_TABLES; table++) {
    kp_encode_varint (bytes, table->n_rows);
    for (guint i = 0; i < table->n_columns; i++)
      g_byte_array_append (bytes, table->columns[i]->data, table->columns[i]->len);
  }
  g_string_truncate (text, 0);
  kp_append_gzip (text, bytes->data, bytes->len);
  base64 = g_base64_encode ((const guint8 *) text->str, text->len);
  g_string_append (out, base64);
}
