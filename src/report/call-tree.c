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
  const KpCallNode *second = g_slist_nth_data (node->children, 1);
  const gboolean forks = second != NULL && is_shown (second, whole_ns);

  g_string_append_printf (
      out, "%6s %6s  %*s%s\n", kp_figure_share (node->total.weight_ns, whole_ns).text,
      node->self.weight_ns > 0 ? kp_figure_share (node->self.weight_ns, whole_ns).text : "",
      (int) indent, is_branch ? "+ " : "", thread != NULL ? thread : node->function->label);

  for (const GSList *child = node->children; child != NULL && is_shown (child->data, whole_ns);
       child = child->next)
    append_subtree (child->data, whole_ns, forks || thread != NULL ? indent + 2 : indent, forks,
                    out);
}

void
kp_text_call_tree (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (KpCallNode) root = kp_call_tree_new (selection, view, FALSE);

  if (root->children == NULL)
    return;
  g_string_append_printf (out, "\n%6s %6s  Call tree, down to %.0f%%\n", "Total", "Self",
                          100 * LEAST_SHARE);
  for (const GSList *thread = root->children;
       thread != NULL && is_shown (thread->data, root->total.weight_ns); thread = thread->next)
    append_subtree (thread->data, root->total.weight_ns, 0, FALSE, out);
}
