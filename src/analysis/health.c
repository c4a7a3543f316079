#include "src/analysis/health.h"

#include "src/base/compare.h"
#include "src/profile/cut-reason.h"

static gboolean
is_on_side (const KpFrame *frame, KpStackSide side)
{
  if (side == KP_STACKS_BOTH)
    return TRUE;
  if (frame->kind != KP_FRAME_CODE && frame->kind != KP_FRAME_CUT)
    return FALSE;
  return side == KP_STACKS_HOST ? !kp_layer_is_guest (frame->layer)
                                : frame->layer == KP_LAYER_GUEST_KERNEL;
}

static void
count_cut (GHashTable *by_reason, const char *reason, guint64 count)
{
  KpCutCount *cut = g_hash_table_lookup (by_reason, reason);

  if (cut == NULL) {
    cut = g_memdup2 (&(KpCutCount){ reason }, sizeof *cut);
    g_hash_table_insert (by_reason, (gpointer) reason, cut);
  }
  cut->count += count;
}

static void
list_cut (gpointer reason, gpointer cut, gpointer cuts)
{
  if (((const KpCutCount *) cut)->count > 0)
    g_array_append_vals (cuts, cut, 1);
}

static int
compare_cuts (gconstpointer left, gconstpointer right)
{
  const KpCutCount *a = left, *b = right;

  return a->count != b->count ? kp_compare_falling (a->count, b->count)
                              : g_strcmp0 (a->reason, b->reason);
}

KpHealth
kp_health_measure (const KpSelection *selection, KpEventKind view, KpStackSide side)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GHashTable) by_reason = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
  KpHealth health = { .cuts = g_array_new (FALSE, FALSE, sizeof (KpCutCount)) };

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);
    const KpFrame *cut = NULL;
    gboolean has_side = side == KP_STACKS_BOTH;

    for (guint j = 0; j < depth && cut == NULL; j++) {
      if (!is_on_side (path[j]->frame, side))
        continue;
      has_side = TRUE;
      if (path[j]->frame->kind == KP_FRAME_CUT)
        cut = path[j]->frame;
    }
    if (!has_side)
      continue;

    if (cut != NULL && !total->is_idle &&
        g_strcmp0 (cut->name, kp_stack_end_id (KP_STACK_NOT_TAKEN)) == 0)
      health.untaken_ns += total->weight_ns;
    health.n_stacks += total->count;
    if (cut == NULL)
      health.n_whole += total->count;
    else
      count_cut (by_reason, cut->name != NULL ? cut->name : "", total->count);
  }
  g_hash_table_foreach (by_reason, list_cut, health.cuts);
  g_array_sort (health.cuts, compare_cuts);
  return health;
}

void
kp_health_clear (KpHealth *self)
{
  g_clear_pointer (&self->cuts, g_array_unref);
}
