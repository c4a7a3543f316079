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
  if (side == KP_STACKS_HOST)
    return !kp_layer_is_guest (frame->layer);
  return frame->layer == (side == KP_STACKS_GUEST ? KP_LAYER_GUEST_KERNEL : KP_LAYER_GUEST_USER);
}

/* Returns: (nullable): the outermost cut on @side.
 * @n_frames: how many frames that side has as far as the cut, without inlined calls. */
static const KpFrame *
find_cut (const KpSelection *selection, KpStackId stack, KpStackSide side, guint *n_frames)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  KpFrameId path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (stacks, stack, path);

  *n_frames = 0;
  for (guint i = 0; i < depth; i++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, path[i]);

    if (!is_on_side (frame, side) || frame->source.inline_depth > 0)
      continue;
    ++*n_frames;
    if (frame->kind == KP_FRAME_CUT)
      return frame;
  }
  return NULL;
}

/* @cut: (nullable). A kernel's stack still says what a program was doing. */
static gboolean
is_not_taken (const KpFrame *cut)
{
  return cut != NULL && cut->layer != KP_LAYER_GUEST_USER &&
         g_strcmp0 (cut->name, kp_stack_end_id (KP_STACK_NOT_TAKEN)) == 0;
}

gboolean
kp_health_is_untaken (const KpSelection *selection, KpStackId stack)
{
  guint n_frames;

  return is_not_taken (find_cut (selection, stack, KP_STACKS_BOTH, &n_frames));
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
    guint n_frames;
    const KpFrame *cut = find_cut (selection, total->stack, side, &n_frames);

    if (n_frames == 0 && side != KP_STACKS_BOTH)
      continue;

    if (is_not_taken (cut) && !total->is_idle)
      health.untaken_ns += total->weight_ns;
    health.n_stacks += total->count;
    if (cut != NULL)
      count_cut (by_reason, cut->name != NULL ? cut->name : "", total->count);
    /* A program that was not unwound has only its sampled address, and no marker. */
    else if (side == KP_STACKS_GUEST_USER && n_frames == 1)
      count_cut (by_reason, kp_stack_end_id (KP_STACK_NOT_UNWOUND), total->count);
    else
      health.n_whole += total->count;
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
