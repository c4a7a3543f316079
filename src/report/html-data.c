#include "src/report/html-data.h"

#include "src/analysis/losses.h"
#include "src/analysis/metrics.h"
#include "src/analysis/task-wait.h"
#include "src/base/compress.h"
#include "src/base/encode.h"
#include "src/base/time.h"
#include "src/report/html-table.h"
#include "src/report/html-tallies.h"
#include "src/report/html-tree.h"
#include "src/report/sections.h"

enum {
  TABLE_STACKS,
  TABLE_TICKS,
  TABLE_SPANS,
  TABLE_CHUNKS,
  TABLE_PROOFS,
  N_TABLES
};

struct _KpPageData {
  KpPageTree *tree;
  KpPageTallies *tallies;
  KpPageTable tables[N_TABLES];
  GPtrArray *threads;
  GPtrArray *processes;
  GHashTable *numbers; /* Of each KpThread, KpProcess and KpStackTotal. */
  gboolean is_diff;
};

KpPageData *
kp_page_data_new (void)
{
  KpPageData *self = g_new (KpPageData, 1);
  GHashTable *numbers = g_hash_table_new (NULL, NULL);

  *self = (KpPageData){ kp_page_tree_new (),
                        kp_page_tallies_new (numbers),
                        { kp_page_table_new (6), kp_page_table_new (3), kp_page_table_new (5),
                          kp_page_table_new (2), kp_page_table_new (2) },
                        g_ptr_array_new (),
                        g_ptr_array_new (),
                        numbers };
  return self;
}

void
kp_page_data_free (KpPageData *self)
{
  if (self == NULL)
    return;
  for (guint i = 0; i < N_TABLES; i++)
    kp_page_table_clear (&self->tables[i]);
  g_hash_table_unref (self->numbers);
  g_ptr_array_unref (self->processes);
  g_ptr_array_unref (self->threads);
  kp_page_tallies_free (self->tallies);
  kp_page_tree_free (self->tree);
  g_free (self);
}

/* A label may hold a TID, which is another in each run. */
static const char *
label_thread (const KpPageData *self, const KpThread *thread)
{
  return self->is_diff ? thread->name : kp_thread_get_label (thread);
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
  KpPageTable *table = &self->tables[TABLE_STACKS];

  add_threads (self, kp_selection_get_threads (selection));
  add_threads (self, kp_selection_get_wait_threads (selection));
  for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++) {
    const GPtrArray *totals = kp_selection_get_stacks (selection, view);

    for (guint i = 0; i < totals->len; i++) {
      const KpStackTotal *total = totals->pdata[i];

      g_hash_table_insert (self->numbers, totals->pdata[i], GUINT_TO_POINTER (table->n_rows));
      kp_page_table_add_row (
          table, KP_PAGE_ROW (view, get_number (self, total->thread),
                              kp_page_tree_add (self->tree, selection, view, total,
                                                label_thread (self, total->thread)),
                              total->is_idle, is_before, add_process (self, total->process)));
    }
  }
}

static void
add_event (gpointer data, const KpEvent *event, const KpStackTotal *total)
{
  KpPageData *self = data;
  const guint stack = get_number (self, total);
  KpPageTable *ticks = &self->tables[TABLE_TICKS], *spans = &self->tables[TABLE_SPANS];

  /* The page's ranges are whole milliseconds, so ticks need no more. */
  if (kp_event_kind_is_tick (event->kind) && event->count == 1 && event->span_ns == 0)
    kp_page_table_add_row (
        ticks, KP_PAGE_ROW (stack, kp_page_table_step_to (ticks, event->time_ns / KP_NS_PER_MS),
                            event->weight_ns));
  else
    kp_page_table_add_row (spans, KP_PAGE_ROW (stack, kp_page_table_step_to (spans, event->time_ns),
                                               event->span_ns, event->weight_ns, event->count));
}

static void
add_chunks (KpPageData *self, const KpSelection *selection)
{
  const GArray *chunks = kp_profile_get_chunks (kp_selection_get_profile (selection));

  for (guint i = 0; i < chunks->len; i++) {
    const KpSpan chunk =
        kp_span_clip (g_array_index (chunks, KpSpan, i), kp_selection_get_range (selection));

    if (kp_span_length (chunk) > 0)
      kp_page_table_add_row (&self->tables[TABLE_CHUNKS], KP_PAGE_ROW (chunk.from_ns, chunk.to_ns));
  }
}

static gboolean
is_same_stack (gconstpointer left, gconstpointer right)
{
  const KpStackTotal *a = left, *b = right;

  return a->thread->id == b->thread->id && a->stack == b->stack && a->is_idle == b->is_idle;
}

/* Findings are for the whole VM, so their stacks may be those of a wider selection than the page's.
 */
static void
add_proof (KpPageData *self, guint number, const GPtrArray *totals, gpointer *proving,
           guint n_proving)
{
  g_autoptr (GHashTable) wanted = g_hash_table_new (kp_stack_total_hash, is_same_stack);
  KpPageTable *table = &self->tables[TABLE_PROOFS];

  for (guint i = 0; i < n_proving; i++)
    g_hash_table_add (wanted, proving[i]);
  for (guint i = 0; i < totals->len; i++)
    if (g_hash_table_contains (wanted, totals->pdata[i]))
      kp_page_table_add_row (
          table,
          KP_PAGE_ROW (number, kp_page_table_step_to (table, get_number (self, totals->pdata[i]))));
}

static void
add_proofs (KpPageData *self, const KpSelection *selection, const KpFindings *findings)
{
  for (guint i = 0; i < findings->list->len; i++) {
    const KpProof *proof = &((const KpFinding *) findings->list->pdata[i])->proof;

    add_proof (self, i, kp_selection_get_stacks (selection, proof->view), proof->stacks->pdata,
               proof->stacks->len);
  }
  for (guint i = 0; i < findings->stalls->len; i++) {
    KpStall *stall = &g_array_index (findings->stalls, KpStall, i);

    if (stall->proof.thread != NULL)
      add_proof (self, findings->list->len + i, kp_selection_get_stacks (selection, stall->view),
                 &(gpointer){ &stall->proof }, 1);
  }
}

void
kp_page_data_add_events (KpPageData *self, const KpSelection *selection, const KpFindings *findings)
{
  add_stacks (self, selection, FALSE);
  for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++)
    kp_selection_for_each_event (selection, view, add_event, self);
  add_proofs (self, selection, findings);
  kp_page_tallies_add (self->tallies, selection);
  if (kp_profile_get_grain_ns (kp_selection_get_profile (selection)) == 0)
    add_chunks (self, selection);
}

static void
add_side (KpPageData *self, const KpDiff *diff, const KpDiffSide *side)
{
  const KpSelection *selection = side->selection;

  add_stacks (self, selection, side == &diff->before);
  for (KpEventKind view = 0; view < KP_N_EVENT_KINDS; view++) {
    const GPtrArray *totals = kp_selection_get_stacks (selection, view);
    const double divisor =
        kp_metrics_get_divisor (selection, view, kp_losses_measure (selection, view).scale);

    for (guint i = 0; i < totals->len; i++) {
      const KpStackTotal *total = totals->pdata[i];
      const double share =
          view == KP_EVENT_IO ? kp_diff_get_common_share (diff, side, total->disk) : 1;
      const double rate = share * (double) total->weight_ns / divisor;

      kp_page_table_add_row (
          &self->tables[TABLE_SPANS],
          KP_PAGE_ROW (get_number (self, total), 0, 0, (guint64) rate, total->count));
    }
  }
}

void
kp_page_data_add_diff (KpPageData *self, const KpDiff *diff)
{
  self->is_diff = TRUE;
  add_side (self, diff, &diff->after);
  add_side (self, diff, &diff->before);
}

void
kp_page_data_finish (KpPageData *self, JsonBuilder *json, GString *out)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  g_autoptr (GString) text = g_string_new (NULL);
  g_autofree char *base64 = NULL;

  kp_json_begin_array (json, "threads");
  for (guint i = 0; i < self->threads->len; i++) {
    const KpThread *thread = self->threads->pdata[i];

    kp_json_begin_object (json, NULL);
    kp_json_add_number (json, "tid", thread->tid);
    kp_json_add_text (json, "label", label_thread (self, thread));
    kp_json_add_text (json, "role", kp_role_name (thread->role));
    kp_json_add_boolean (json, "of_guest", kp_thread_is_for_waits (thread));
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
  kp_page_tallies_add_kinds (self->tallies, json);
  kp_page_tree_add_names (self->tree, json);
  kp_json_finish (json, text);

  kp_encode_string (bytes, text->str);
  kp_page_tree_encode (self->tree, bytes);
  for (guint i = 0; i < N_TABLES; i++)
    kp_page_table_encode (&self->tables[i], bytes);
  kp_page_tallies_encode (self->tallies, bytes);
  g_string_truncate (text, 0);
  kp_append_gzip (text, bytes->data, bytes->len);
  base64 = g_base64_encode ((const guint8 *) text->str, text->len);
  g_string_append (out, base64);
}
