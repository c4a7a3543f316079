/* Hot functions, each with the callers in its heaviest stack. */
#include "src/analysis/hotspots.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define CHAIN_WIDTH (KP_SCREEN_COLUMNS - 8)
#define NOTE_LEAST_PERCENT 10

static void
append_callers (const KpSelection *selection, const KpFunction *function, guint max_callers,
                GString *line)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);

    if (total->is_idle || depth == 0 || path[depth - 1] != function)
      continue;
    for (guint j = 2; j <= MIN (depth, max_callers + 1); j++) {
      const char *caller = path[depth - j]->name;

      /* The nearest caller is worth an elided line; the others are not. */
      if (j > 2 && line->len + strlen (" < ") + strlen (caller) > CHAIN_WIDTH)
        break;
      g_string_append_printf (line, " < %s", caller);
    }
    return;
  }
}

void
kp_text_callers (const KpSelection *selection, gboolean of_guest, guint max_rows, GString *out)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (selection, KP_EVENT_CPU);
  const guint64 all_ns = kp_hotspots_sum_busy_ns (selection, KP_EVENT_CPU);
  guint n_rows = 0;

  for (guint i = 0; i < shares->len && n_rows < max_rows; i++) {
    const KpFunctionShare *share = &g_array_index (shares, KpFunctionShare, i);
    g_autoptr (GString) line = NULL;

    if (share->self.weight_ns == 0 || kp_layer_is_guest (share->function->frame->layer) != of_guest)
      continue;
    if (n_rows++ == 0)
      g_string_append_printf (
          out, "\n  Self  %s function < its callers, as shares of the busy CPU time\n",
          of_guest ? "Guest" : "Host");
    line = g_string_new (share->function->name);
    append_callers (selection, share->function, 4, line);
    g_string_append_printf (out, "%6s  ", kp_figure_share (share->self.weight_ns, all_ns).text);
    kp_layout_cell (out, line->str, MIN (g_utf8_strlen (line->str, -1), CHAIN_WIDTH));
    g_string_append_c (out, '\n');
  }
}

void
kp_text_interrupts_note (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (selection, KP_EVENT_CPU);
  const guint64 all_ns = kp_hotspots_sum_busy_ns (selection, KP_EVENT_CPU);

  for (guint i = 0; i < shares->len; i++) {
    const KpFunctionShare *share = &g_array_index (shares, KpFunctionShare, i);
    g_autoptr (GString) line = NULL;

    if (share->self.weight_ns < all_ns / 100 * NOTE_LEAST_PERCENT)
      return;
    if (share->function->frame->layer != KP_LAYER_HOST_KERNEL ||
        !g_str_has_prefix (share->function->name, "_raw_spin_unlock_irq"))
      continue;
    line = g_string_new (share->function->name);
    append_callers (selection, share->function, 1, line);
    kp_layout_paragraph (
        out, "Note: time with interrupts off lands on the unlock; look at the caller: %s.",
        line->str);
    return;
  }
}
