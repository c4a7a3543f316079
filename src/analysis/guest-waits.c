#include "src/analysis/guest-waits.h"

#include "src/analysis/guest-counters.h"
#include "src/base/compare.h"

static int
compare_waits (gconstpointer left, gconstpointer right)
{
  const KpProcessWaits *a = left, *b = right;

  return a->busy_ns != b->busy_ns
             ? kp_compare_falling (a->busy_ns, b->busy_ns)
             : kp_compare_falling (a->time_ns[KP_WAIT_WORK], b->time_ns[KP_WAIT_WORK]);
}

/* @heaviest: (nullable) */
static void
add_time (KpProcessWaits *self, KpWaitKind kind, guint64 time_ns, const KpStackTotal *heaviest)
{
  self->time_ns[kind] += time_ns;
  self->busy_ns += kind != KP_WAIT_WORK ? time_ns : 0;
  if (heaviest != NULL &&
      (self->heaviest[kind] == NULL || heaviest->weight_ns > self->heaviest[kind]->weight_ns))
    self->heaviest[kind] = heaviest;
}

/* @rows: each process, and each name if namesakes are merged, to its index from 1. */
static KpProcessWaits *
find_row (GArray *waits, GHashTable *rows, GHashTable *by_name, const KpProcess *process)
{
  const char *name = process != NULL ? process->name : NULL;
  guint row = GPOINTER_TO_UINT (g_hash_table_lookup (rows, process));
  KpProcessWaits *namesakes;

  if (row != 0)
    return &g_array_index (waits, KpProcessWaits, row - 1);
  if (by_name != NULL && name != NULL)
    row = GPOINTER_TO_UINT (g_hash_table_lookup (by_name, name));
  if (row == 0) {
    g_array_append_vals (waits, &(KpProcessWaits){ process != NULL ? *process : (KpProcess){ 0 } },
                         1);
    row = waits->len;
  }
  g_hash_table_insert (rows, (gpointer) process, GUINT_TO_POINTER (row));
  if (by_name != NULL && name != NULL)
    g_hash_table_insert (by_name, (gpointer) name, GUINT_TO_POINTER (row));
  namesakes = &g_array_index (waits, KpProcessWaits, row - 1);
  if (namesakes->n_processes++ > 0)
    namesakes->process = (KpProcess){ name };
  return namesakes;
}

gboolean
kp_guest_wait_is_imposed (const KpStackTotal *total)
{
  return kp_wait_kind_of_thread (total->thread) != KP_WAIT_CPU ||
         !(total->flags & KP_TASK_LOWEST_PRIORITY);
}

GArray *
kp_guest_waits_measure (const KpSelection *selection, gboolean merge_namesakes)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_GUEST_WAIT);
  g_autoptr (GHashTable) rows = g_hash_table_new (NULL, NULL);
  g_autoptr (GHashTable) by_name =
      merge_namesakes ? g_hash_table_new (g_str_hash, g_str_equal) : NULL;
  GArray *waits;

  if (kp_selection_get_surveyed (selection, KP_SURVEYED_TASKS).time_ns == 0)
    return NULL;
  waits = g_array_new (FALSE, FALSE, sizeof (KpProcessWaits));
  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    const KpWaitKind kind = kp_wait_kind_of_thread (total->thread);
    KpProcessWaits *row = find_row (waits, rows, by_name, total->process);

    add_time (row, kind, total->weight_ns, total);
    row->imposed_ns[kind] += kp_guest_wait_is_imposed (total) ? total->weight_ns : 0;
  }
  g_array_sort (waits, compare_waits);
  return waits;
}

KpProcessWaits
kp_guest_waits_sum (const GArray *waits)
{
  KpProcessWaits all = { 0 };

  for (guint i = 0; i < waits->len; i++) {
    const KpProcessWaits *one = &g_array_index (waits, KpProcessWaits, i);

    all.n_processes += one->n_processes;
    for (KpWaitKind kind = 0; kind < KP_N_WAIT_KINDS; kind++) {
      add_time (&all, kind, one->time_ns[kind], one->heaviest[kind]);
      all.imposed_ns[kind] += one->imposed_ns[kind];
    }
  }
  return all;
}

KpWaitKind
kp_process_waits_find_worst (const KpProcessWaits *self)
{
  KpWaitKind worst = 0;

  for (KpWaitKind kind = 0; kind < KP_WAIT_WORK; kind++)
    if (self->time_ns[kind] > self->time_ns[worst])
      worst = kind;
  return worst;
}
