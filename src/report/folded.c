#include "src/analysis/call-tree.h"
#include "src/base/time.h"
#include "src/report/report.h"

typedef enum {
  IN_SAMPLES,
  IN_PERIODS,
  IN_MICROSECONDS,
} Unit;

static void
fold (const KpCallNode *node, Unit unit, const char *marker, GString *path, GString *out)
{
  const gsize length = path->len;
  const guint64 weight = unit == IN_SAMPLES ? node->self.count
                         : unit == IN_PERIODS
                             ? node->self.weight_ns
                             : (node->self.weight_ns + KP_NS_PER_US / 2) / KP_NS_PER_US;

  if (node->thread != NULL) {
    g_autofree char *name = kp_label_escape (node->thread->name);

    g_string_append_printf (path, "%s%s", name, marker);
  } else if (node->function != NULL) {
    g_string_append_c (path, ';');
    g_string_append (path, node->function->label);
  }

  if (weight > 0)
    g_string_append_printf (out, "%s %" G_GUINT64_FORMAT "\n", path->str, weight);
  for (const GSList *child = node->children; child != NULL; child = child->next)
    fold (child->data, unit, marker, path, out);
  g_string_truncate (path, length);
}

void
kp_report_folded (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (KpCallNode) busy = kp_call_tree_new (selection, view, FALSE);
  g_autoptr (KpCallNode) idle = kp_call_tree_new (selection, view, TRUE);
  g_autoptr (GString) path = g_string_new (NULL);
  const Unit unit = view != KP_EVENT_CPU ? IN_MICROSECONDS
                    : kp_profile_has_even_samples (kp_selection_get_profile (selection))
                        ? IN_SAMPLES
                        : IN_PERIODS;

  fold (busy, unit, "", path, out);
  fold (idle, unit, kp_event_kind_is_wait (view) ? ";[idle]" : "", path, out);
}
