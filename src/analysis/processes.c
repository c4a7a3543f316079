#include "src/analysis/processes.h"

#include "src/base/compare.h"

/* A text that only some of them have was not read for the others. */
static const char *
find_common_text (const GPtrArray *totals, gsize offset)
{
  const char *common = NULL;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    const char *text = G_STRUCT_MEMBER (const char *, &total->process->texts, offset);

    if (common != NULL && text != NULL && !g_str_equal (common, text))
      return NULL;
    common = text != NULL ? text : common;
  }
  return common;
}

static void
identify (KpProcessShare *share, const GPtrArray *totals)
{
  g_autoptr (GHashTable) processes = g_hash_table_new (NULL, NULL);
  const KpProcess *first = ((const KpStackTotal *) totals->pdata[0])->process;

  for (guint i = 0; i < totals->len; i++)
    g_hash_table_add (processes, (gpointer) ((const KpStackTotal *) totals->pdata[i])->process);
  share->n_processes = g_hash_table_size (processes);
  share->process = (KpProcess){ first->name,
                                share->n_processes == 1 ? first->pid : 0,
                                { find_common_text (totals, offsetof (KpProcessTexts, program)),
                                  find_common_text (totals, offsetof (KpProcessTexts, arguments)),
                                  find_common_text (totals, offsetof (KpProcessTexts, cgroup)) } };
}

static void
add_to_function (GArray *functions, GHashTable *places, const KpFunction *function,
                 const KpStackTotal *total)
{
  gpointer place;

  if (!g_hash_table_lookup_extended (places, function, NULL, &place)) {
    place = GUINT_TO_POINTER (functions->len);
    g_hash_table_insert (places, (gpointer) function, place);
    g_array_append_vals (functions, &(KpProcessFunction){ function }, 1);
  }
  kp_amount_add (&g_array_index (functions, KpProcessFunction, GPOINTER_TO_UINT (place)).self,
                 total);
}

static int
compare_functions (gconstpointer left, gconstpointer right)
{
  const KpProcessFunction *a = left, *b = right;
  const int order = kp_compare_falling (a->self.weight_ns, b->self.weight_ns);

  return order != 0 ? order : g_strcmp0 (a->function->label, b->function->label);
}

/* @totals: heaviest first, and at least one. */
static KpProcessShare
sum_up (const KpSelection *selection, const GPtrArray *totals)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  g_autoptr (GHashTable) places = g_hash_table_new (NULL, NULL);
  KpProcessShare share = { .functions = g_array_new (FALSE, FALSE, sizeof (KpProcessFunction)) };

  identify (&share, totals);
  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    const KpFunction *leaf = kp_functions_get_for_frame (
        kp_selection_get_functions (selection), kp_stack_table_get_leaf (stacks, total->stack));
    const KpLayer layer = leaf->frame->layer;

    kp_amount_add (&share.all, total);
    kp_amount_add (layer == KP_LAYER_GUEST_USER     ? &share.user
                   : layer == KP_LAYER_GUEST_KERNEL ? &share.kernel
                                                    : &share.host,
                   total);
    if (leaf->frame->kind == KP_FRAME_CODE)
      add_to_function (share.functions, places, leaf, total);
  }
  g_array_sort (share.functions, compare_functions);
  return share;
}

static void
clear_share (gpointer share)
{
  g_array_unref (((KpProcessShare *) share)->functions);
}

static int
compare_shares (gconstpointer left, gconstpointer right)
{
  const KpProcessShare *a = left, *b = right;
  int order = kp_compare_falling (a->all.weight_ns, b->all.weight_ns);

  if (order == 0)
    order = g_strcmp0 (a->process.name, b->process.name);
  return order != 0 ? order : kp_compare_falling (b->process.pid, a->process.pid);
}

GArray *
kp_processes_measure (const KpSelection *selection, gboolean merge_namesakes)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);
  g_autoptr (GHashTable) groups = g_hash_table_new_full (merge_namesakes ? g_str_hash : NULL,
                                                         merge_namesakes ? g_str_equal : NULL, NULL,
                                                         (GDestroyNotify) g_ptr_array_unref);
  GArray *shares = g_array_new (FALSE, FALSE, sizeof (KpProcessShare));
  GHashTableIter all;
  gpointer group;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];
    gpointer key;

    if (total->process == NULL || total->is_idle)
      continue;
    key = merge_namesakes ? (gpointer) total->process->name : (gpointer) total->process;
    if (!g_hash_table_contains (groups, key))
      g_hash_table_insert (groups, key, g_ptr_array_new ());
    g_ptr_array_add (g_hash_table_lookup (groups, key), totals->pdata[i]);
  }

  g_array_set_clear_func (shares, clear_share);
  g_hash_table_iter_init (&all, groups);
  while (g_hash_table_iter_next (&all, NULL, &group)) {
    const KpProcessShare share = sum_up (selection, group);

    g_array_append_val (shares, share);
  }
  g_array_sort (shares, compare_shares);
  return shares;
}

static gboolean
is_guest_code_without_process (const KpStackTable *stacks, KpStackId stack)
{
  KpFrameId path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (stacks, stack, path);

  for (guint i = 0; i < depth; i++)
    if (kp_stack_table_get_frame (stacks, path[i])->kind == KP_FRAME_PROCESS)
      return FALSE;
  return depth > 0 && kp_layer_is_guest (kp_stack_table_get_frame (stacks, path[depth - 1])->layer);
}

KpAmount
kp_processes_sum_unknown (const KpSelection *selection)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);
  KpAmount unknown = { 0 };

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];

    if (total->process == NULL && !total->is_idle &&
        is_guest_code_without_process (stacks, total->stack))
      kp_amount_add (&unknown, total);
  }
  return unknown;
}
