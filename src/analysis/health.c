#include "src/analysis/health.h"

#include "src/base/compare.h"

static gboolean
is_on_side (const KpFrame *frame, KpSide side)
{
  if (side == KP_SIDE_BOTH)
    return TRUE;
  if (frame->kind != KP_FRAME_CODE && frame->kind != KP_FRAME_CUT)
    return FALSE;
  return side == KP_SIDE_HOST ? !kp_layer_is_guest (frame->layer)
                              : frame->layer == KP_LAYER_GUEST_KERNEL;
}

/* @places: the index in @cuts of each reason. */
static void
count_cut (GArray *cuts, GHashTable *places, const char *reason, guint64 count)
{
  gpointer place;

  if (!g_hash_table_lookup_extended (places, reason, NULL, &place)) {
    place = GUINT_TO_POINTER (cuts->len);
    g_hash_table_insert (places, (gpointer) reason, place);
    g_array_append_vals (cuts, &(KpCutCount){ reason }, 1);
  }
  g_array_index (cuts, KpCutCount, GPOINTER_TO_UINT (place)).count += count;
}

static int
compare_cuts (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpCutCount *) left)->count,
                             ((const KpCutCount *) right)->count);
}

KpHealth
kp_health_measure (const KpSelection *selection, KpEventKind view, KpSide side)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GHashTable) places = g_hash_table_new (g_str_hash, g_str_equal);
  KpHealth health = { .cuts = g_array_new (FALSE, FALSE, sizeof (KpCutCount)) };

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);
    const KpFrame *cut = NULL;
    gboolean has_side = side == KP_SIDE_BOTH;

    for (guint j = 0; j < depth && cut == NULL; j++) {
      if (!is_on_side (path[j]->frame, side))
        continue;
      has_side = TRUE;
      if (path[j]->frame->kind == KP_FRAME_CUT)
        cut = path[j]->frame;
    }
    if (!has_side)
      continue;

    health.n_stacks += total->count;
    if (cut == NULL)
      health.n_whole += total->count;
    else
      count_cut (health.cuts, places, cut->name != NULL ? cut->name : "", total->count);
  }
  g_array_sort (health.cuts, compare_cuts);
  return health;
}

void
kp_health_clear (KpHealth *self)
{
  g_clear_pointer (&self->cuts, g_array_unref);
}
