#include "src/analysis/call-tree.h"

#include "src/base/compare.h"

static KpCallNode *
node_new (KpCallNode *parent, const KpThread *thread, const KpFunction *function)
{
  KpCallNode *node = g_new (KpCallNode, 1);

  *node = (KpCallNode){ thread, function };
  node->children = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_call_tree_free);
  if (parent != NULL)
    g_ptr_array_add (parent->children, node);
  return node;
}

/* Stacks come heaviest first, so the search is short where it matters. */
static KpCallNode *
descend (KpCallNode *node, const KpThread *thread, const KpFunction *function)
{
  for (guint i = 0; i < node->children->len; i++) {
    KpCallNode *child = g_ptr_array_index (node->children, i);

    if (thread != NULL ? kp_thread_is_namesake (child->thread, thread)
                       : child->function == function)
      return child;
  }
  return node_new (node, thread, function);
}

static int
compare_nodes (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpCallNode *const *) left)->total.weight_ns,
                             (*(KpCallNode *const *) right)->total.weight_ns);
}

static void
sort_tree (KpCallNode *node)
{
  g_ptr_array_sort (node->children, compare_nodes);
  for (guint i = 0; i < node->children->len; i++)
    sort_tree (g_ptr_array_index (node->children, i));
}

KpCallNode *
kp_call_tree_new (const KpSelection *selection, KpEventKind view, gboolean of_idle)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  KpCallNode *root = node_new (NULL, NULL, NULL);

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    KpCallNode *node;
    guint depth;

    if (!total->is_idle != !of_idle)
      continue;
    depth = kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);
    node = descend (root, total->thread, NULL);
    kp_amount_add (&root->total, total);
    kp_amount_add (&node->total, total);
    for (guint j = 0; j < depth; j++) {
      node = descend (node, NULL, path[j]);
      kp_amount_add (&node->total, total);
    }
    kp_amount_add (&node->self, total);
  }
  sort_tree (root);
  return root;
}

void
kp_call_tree_free (KpCallNode *root)
{
  if (root == NULL)
    return;
  g_ptr_array_unref (root->children);
  g_free (root);
}
