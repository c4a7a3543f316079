/* The call tree. An only callee stands right below its caller, so that deep stacks stay narrow. */
#include "src/analysis/call-tree.h"
#include "src/base/figure.h"
#include "src/report/sections.h"

#define LEAST_SHARE 0.01

static gboolean
is_shown (const KpCallNode *node, guint64 whole_ns)
{
  return (double) node->total.weight_ns >= LEAST_SHARE * (double) whole_ns;
}

static void
append_subtree (const KpCallNode *node, guint64 whole_ns, guint indent, gboolean is_branch,
                GString *out)
{
  g_autofree char *thread = node->thread != NULL ? kp_label_escape (node->thread->name) : NULL;
  guint n_shown = 0;

  g_string_append_printf (
      out, "%6s %6s  %*s%s\n", kp_figure_share (node->total.weight_ns, whole_ns).text,
      node->self.weight_ns > 0 ? kp_figure_share (node->self.weight_ns, whole_ns).text : "",
      (int) indent, is_branch ? "+ " : "", thread != NULL ? thread : node->function->label);

  while (n_shown < node->children->len &&
         is_shown (g_ptr_array_index (node->children, n_shown), whole_ns))
    n_shown++;
  for (guint i = 0; i < n_shown; i++)
    append_subtree (g_ptr_array_index (node->children, i), whole_ns,
                    n_shown > 1 || thread != NULL ? indent + 2 : indent, n_shown > 1, out);
}

void
kp_text_call_tree (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (KpCallNode) root = kp_call_tree_new (selection, view, FALSE);

  if (root->children->len == 0)
    return;
  g_string_append_printf (out, "\n%6s %6s  Call tree, down to %.0f%%\n", "Total", "Self",
                          100 * LEAST_SHARE);
  for (guint i = 0; i < root->children->len; i++) {
    const KpCallNode *thread = g_ptr_array_index (root->children, i);

    if (is_shown (thread, root->total.weight_ns))
      append_subtree (thread, root->total.weight_ns, 0, FALSE, out);
  }
}
