/* The call tree. An only callee stands right below its caller, so that deep stacks stay narrow. */
#include "src/analysis/call-tree.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define LEAST_SHARE 0.01

static gboolean
is_shown (const KpCallNode *node, guint64 whole_ns)
{
  return (double) node->total.weight_ns >= LEAST_SHARE * (double) whole_ns;
}

/* Returns: how many branches it leaves out. */
static guint
append_callees (const KpCallNode *caller, guint64 whole_ns, guint indent, GString *out)
{
  const KpCallNode *second = g_slist_nth_data (caller->children, 1);
  const gboolean forks = caller->parent != NULL && second != NULL && is_shown (second, whole_ns);
  GSList *child = caller->children;
  guint n_left_out = 0;

  indent += forks || caller->thread != NULL ? 2 : 0;
  for (; child != NULL && is_shown (child->data, whole_ns); child = child->next) {
    const KpCallNode *node = child->data;
    g_autofree char *thread =
        node->thread != NULL ? kp_label_escape (kp_thread_get_label (node->thread)) : NULL;

    g_string_append_printf (
        out, "%6s %6s  %*s%s\n", kp_figure_share (node->total.weight_ns, whole_ns).text,
        node->self.weight_ns > 0 ? kp_figure_share (node->self.weight_ns, whole_ns).text : "",
        (int) indent, forks ? "+ " : "", thread != NULL ? thread : node->function->label);
    n_left_out += append_callees (node, whole_ns, indent, out);
  }
  return n_left_out + g_slist_length (child);
}

void
kp_text_call_tree (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (KpCallNode) root = kp_call_tree_new (selection, view, FALSE);
  g_autofree char *whole = kp_text_describe_whole (selection, view);
  guint n_left_out;

  if (root->children == NULL)
    return;
  kp_layout_title (out, "Call tree, as shares of %s", whole);
  g_string_append_printf (out, "%6s %6s\n", "Total", "Self");
  n_left_out = append_callees (root, root->total.weight_ns, 0, out);
  if (n_left_out > 0)
    kp_layout_paragraph (out, "  Branches under %.0f%% are left out: %s. --format folded has them.",
                         100 * LEAST_SHARE, kp_figure_count (n_left_out).text);
}
