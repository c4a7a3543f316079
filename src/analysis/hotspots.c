#include "src/analysis/hotspots.h"

#include <string.h>

#include "src/base/compare.h"

static void
add_to_thread (KpThreadShare *share, const KpSelection *selection, const KpStackTotal *total)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));

  kp_amount_add (&share->all, total);
  if (total->is_idle) {
    kp_amount_add (&share->idle, total);
  } else if (total->stack != KP_STACK_EMPTY) {
    const KpFrameId leaf = kp_stack_table_get_leaf (stacks, total->stack);

    kp_amount_add (&share->layers[kp_stack_table_get_frame (stacks, leaf)->layer], total);
  }
}

KpThreadShare
kp_hotspots_overall (const KpSelection *selection, KpEventKind view)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  KpThreadShare share = { 0 };

  for (guint i = 0; i < totals->len; i++)
    add_to_thread (&share, selection, g_ptr_array_index (totals, i));
  return share;
}

guint64
kp_hotspots_sum_busy_ns (const KpSelection *selection, KpEventKind view)
{
  const KpThreadShare overall = kp_hotspots_overall (selection, view);

  return overall.all.weight_ns - overall.idle.weight_ns;
}

static int
compare_threads (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpThreadShare *) left)->all.weight_ns,
                             ((const KpThreadShare *) right)->all.weight_ns);
}

GArray *
kp_hotspots_by_thread (const KpSelection *selection, KpEventKind view, gboolean merge_namesakes)
{
  const GPtrArray *threads = kp_selection_get_threads (selection);
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GHashTable) rows = kp_thread_table_new (merge_namesakes, NULL);
  GArray *shares = g_array_new (FALSE, FALSE, sizeof (KpThreadShare));

  for (guint i = 0; i < threads->len; i++) {
    KpThread *thread = g_ptr_array_index (threads, i);
    gpointer row = GUINT_TO_POINTER (shares->len);

    if (!g_hash_table_contains (rows, thread)) {
      g_hash_table_insert (rows, thread, row);
      g_array_append_vals (shares, &(KpThreadShare){ .thread = thread }, 1);
    }
    row = g_hash_table_lookup (rows, thread);
    g_array_index (shares, KpThreadShare, GPOINTER_TO_UINT (row)).n_threads++;
  }
  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const guint row = GPOINTER_TO_UINT (g_hash_table_lookup (rows, total->thread));

    add_to_thread (&g_array_index (shares, KpThreadShare, row), selection, total);
  }
  g_array_sort (shares, compare_threads);
  return shares;
}

static int
compare_by_total (gconstpointer left, gconstpointer right)
{
  const KpFunctionShare *a = left;
  const KpFunctionShare *b = right;
  const int order = kp_compare_falling (a->total.weight_ns, b->total.weight_ns);

  return order != 0 ? order : strcmp (a->function->label, b->function->label);
}

static int
compare_by_self (gconstpointer left, gconstpointer right)
{
  const int order = kp_compare_falling (((const KpFunctionShare *) left)->self.weight_ns,
                                        ((const KpFunctionShare *) right)->self.weight_ns);

  return order != 0 ? order : compare_by_total (left, right);
}

static void
find_hottest_frames (const KpSelection *selection, KpEventKind view, KpFunctionShare *shares)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  const KpFunctions *functions = kp_selection_get_functions (selection);
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autofree guint64 *frame_ns = g_new0 (guint64, kp_stack_table_count_frames (stacks));
  g_autofree guint64 *most_ns = g_new0 (guint64, kp_functions_count (functions));

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);

    for (KpStackId stack = total->stack; stack != KP_STACK_EMPTY;
         stack = kp_stack_table_get_caller (stacks, stack)) {
      const KpFrameId frame = kp_stack_table_get_leaf (stacks, stack);
      const guint index = kp_functions_get_for_frame (functions, frame)->index;

      if (stack == total->stack)
        frame_ns[frame] += total->weight_ns;
      if (shares[index].hottest == NULL || frame_ns[frame] > most_ns[index]) {
        shares[index].hottest = kp_stack_table_get_frame (stacks, frame);
        most_ns[index] = frame_ns[frame];
      }
    }
  }
}

GArray *
kp_hotspots_by_function (const KpSelection *selection, KpEventKind view)
{
  const KpFunctions *functions = kp_selection_get_functions (selection);
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  const guint n_functions = kp_functions_count (functions);
  g_autofree KpFunctionShare *all = g_new0 (KpFunctionShare, n_functions);
  g_autofree const KpStackTotal **last_seen_in = g_new0 (const KpStackTotal *, n_functions);
  GArray *shares = g_array_new (FALSE, FALSE, sizeof (KpFunctionShare));

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth = total->is_idle ? 0 : kp_functions_unfold (functions, total->stack, path);

    for (guint j = 0; j < depth; j++) {
      const guint index = path[j]->index;

      all[index].function = path[j];
      if (last_seen_in[index] != total)
        kp_amount_add (&all[index].total, total);
      if (j == depth - 1)
        kp_amount_add (&all[index].self, total);
      last_seen_in[index] = total;
    }
  }

  find_hottest_frames (selection, view, all);
  for (guint i = 0; i < n_functions; i++)
    if (all[i].function != NULL && all[i].function->frame->kind == KP_FRAME_CODE)
      g_array_append_val (shares, all[i]);
  g_array_sort (shares, compare_by_self);
  return shares;
}
