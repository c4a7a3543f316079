#include "src/analysis/call-tree.h"

#include "src/base/compare.h"

static KpCallNode *
node_new (KpCallNode *parent, const KpThread *thread, const KpFunction *function)
{
  KpCallNode *node = g_new (KpCallNode, 1);

  *node = (KpCallNode){ parent, thread, function };
  if (parent != NULL)
    parent->children = g_slist_prepend (parent->children, node);
  return node;
}

static guint
hash_call (gconstpointer call)
{
  const KpCallNode *node = call;

  return g_direct_hash (node->parent) * 31 + g_direct_hash (node->function);
}

static gboolean
is_same_call (gconstpointer left, gconstpointer right)
{
  const KpCallNode *a = left;
  const KpCallNode *b = right;

  return a->parent == b->parent && a->function == b->function;
}

static KpCallNode *
enter_thread (GHashTable *threads, KpCallNode *root, const KpThread *thread)
{
  KpCallNode *node = g_hash_table_lookup (threads, thread);

  if (node == NULL) {
    node = node_new (root, thread, NULL);
    g_hash_table_insert (threads, (gpointer) thread, node);
  }
  return node;
}

static KpCallNode *
enter_function (GHashTable *calls, KpCallNode *caller, const KpFunction *function)
{
  KpCallNode *node = g_hash_table_lookup (calls, &(KpCallNode){ caller, NULL, function });

  if (node == NULL) {
    node = node_new (caller, NULL, function);
    g_hash_table_add (calls, node);
  }
  return node;
}

static int
compare_nodes (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpCallNode *) left)->total.weight_ns,
                             ((const KpCallNode *) right)->total.weight_ns);
}

static void
sort_tree (KpCallNode *node)
{
  node->children = g_slist_sort (g_slist_reverse (node->children), compare_nodes);
  for (const GSList *child = node->children; child != NULL; child = child->next)
    sort_tree (child->data);
}

KpCallNode *
kp_call_tree_new (const KpSelection *selection, KpEventKind view, gboolean of_idle)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GHashTable) threads = kp_thread_table_new (TRUE, NULL);
  g_autoptr (GHashTable) calls = g_hash_table_new (hash_call, is_same_call);
  KpCallNode *root = node_new (NULL, NULL, NULL);

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    KpCallNode *node;
    guint depth;

    if (!total->is_idle != !of_idle)
      continue;
    depth = kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);
    node = enter_thread (threads, root, total->thread);
    kp_amount_add (&root->total, total);
    kp_amount_add (&node->total, total);
    for (guint j = 0; j < depth; j++) {
      node = enter_function (calls, node, path[j]);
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
  g_slist_free_full (root->children, (GDestroyNotify) kp_call_tree_free);
  g_free (root);
}
