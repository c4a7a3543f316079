/* The guest's busiest modules. For Windows, they tell which driver takes the CPU. */
#include "src/analysis/modules.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define MODULE_WIDTH 22

static void
append_module (const KpModuleShare *share, guint64 whole_ns, GString *out)
{
  const KpFunction *hottest = share->hottest;

  kp_layout_cell (out, hottest->module != NULL ? hottest->module : "(no known module)",
                  MODULE_WIDTH);
  g_string_append_printf (
      out, " %-6s %5s %5s  ", kp_layer_is_kernel (hottest->frame->layer) ? "kernel" : "user",
      kp_figure_share (share->self.weight_ns, whole_ns).text,
      kp_figure_share (share->hottest_self.weight_ns, share->self.weight_ns).text);
  kp_layout_last_cell (out, hottest->name);
}

void
kp_text_modules (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) shares = kp_modules_measure (selection);

  if (!kp_modules_are_pe (shares))
    return;
  kp_layout_title (out, "Busiest modules, as shares of one host CPU");
  g_string_append_printf (out, "%-*s %-6s %5s %5s  %s\n", MODULE_WIDTH, "Guest module", "Mode",
                          "CPU", "Of it", "Hottest in it");
  for (guint i = 0; i < MIN (shares->len, max_rows); i++)
    append_module (&g_array_index (shares, KpModuleShare, i),
                   kp_selection_get_measured_ns (selection), out);
  kp_layout_left_out (out, shares->len, max_rows, "module");
}

void
kp_json_add_modules (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) shares = kp_modules_measure (selection);

  kp_json_begin_array (json, "guest_modules");
  for (guint i = 0; i < shares->len; i++) {
    const KpModuleShare *share = &g_array_index (shares, KpModuleShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", share->hottest->module);
    kp_json_add_text (json, "layer", kp_layer_id (share->hottest->frame->layer));
    kp_json_add_number (json, "samples", share->self.count);
    kp_json_add_number (json, "weight", share->self.weight_ns);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
