#include "src/analysis/waits.h"

#include "src/base/compare.h"
#include "src/profile/facts.h"

/* @places: for each thread, the indexes of its few shares. */
static KpWaitShare *
find_share (GArray *shares, GHashTable *places, const KpStackTotal *total, const KpWaitCause *cause)
{
  GArray *indexes = g_hash_table_lookup (places, total->thread);

  if (indexes == NULL) {
    indexes = g_array_new (FALSE, FALSE, sizeof (guint));
    g_hash_table_insert (places, (gpointer) total->thread, indexes);
  }
  for (guint i = 0; i < indexes->len; i++) {
    KpWaitShare *share = &g_array_index (shares, KpWaitShare, g_array_index (indexes, guint, i));

    if (share->cause == cause)
      return share;
  }
  g_array_append_val (indexes, shares->len);
  g_array_append_vals (shares,
                       &(KpWaitShare){ total->thread, cause, .heaviest_stack = total->stack }, 1);
  return &g_array_index (shares, KpWaitShare, shares->len - 1);
}

static int
compare_shares (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpWaitShare *) left)->amount.weight_ns,
                             ((const KpWaitShare *) right)->amount.weight_ns);
}

GArray *
kp_waits_measure (const KpSelection *selection)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_WAIT);
  g_autoptr (GHashTable) places = kp_thread_table_new (TRUE, (GDestroyNotify) g_array_unref);
  GArray *shares;

  if (kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_WAITS) == NULL)
    return NULL;
  shares = g_array_new (FALSE, FALSE, sizeof (KpWaitShare));
  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);

    if (!total->is_idle)
      kp_amount_add (
          &find_share (shares, places, total, kp_activity_explain_wait (path, depth))->amount,
          total);
  }
  g_array_sort (shares, compare_shares);
  return shares;
}
