/* Who took the host's CPUs from the VM. */
#include "src/analysis/rivals.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

/* Every VM waits a little, as its threads wake. */
#define LEAST_SHARE_OF_DURATION 0.01

void
kp_text_rivals (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) rivals = kp_rivals_measure (selection);
  guint64 all_ns = 0;

  for (guint i = 0; i < rivals->len; i++)
    all_ns += g_array_index (rivals, KpRival, i).time_ns;
  if (all_ns == 0 || (max_rows != KP_ALL_ROWS &&
                      (double) all_ns < LEAST_SHARE_OF_DURATION *
                                            (double) kp_selection_get_duration_ns (selection)))
    return;
  kp_layout_title (out, "Who took the VM's CPUs, as shares of the %s that it waited for them",
                   kp_figure_time (all_ns).text);
  for (guint i = 0; i < MIN (rivals->len, max_rows); i++) {
    const KpRival *rival = &g_array_index (rivals, KpRival, i);
    g_autofree char *name = g_strconcat (rival->is_vm ? "the VM " : "", rival->name, NULL);

    g_string_append_printf (out, "%6s %8s  ", kp_figure_share (rival->time_ns, all_ns).text,
                            kp_figure_time (rival->time_ns).text);
    kp_layout_last_cell (out, name);
  }
  kp_layout_left_out (out, rivals->len, max_rows, "task");
}

void
kp_json_add_rivals (JsonBuilder *json, const KpSelection *selection)
{
  static const char *const kinds[KP_N_PARTIES] = {
    [KP_PARTY_OTHERS] = "task", [KP_PARTY_OWN] = "own", [KP_PARTY_PROFILER] = "kvmprof"
  };
  g_autoptr (GArray) rivals = kp_rivals_measure (selection);

  if (kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_WAITS) == NULL) {
    kp_json_add_null (json, "rivals");
    return;
  }
  kp_json_begin_array (json, "rivals");
  for (guint i = 0; i < rivals->len; i++) {
    const KpRival *rival = &g_array_index (rivals, KpRival, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", rival->name);
    kp_json_add_text (json, "kind", rival->is_vm ? "vm" : kinds[rival->party]);
    kp_json_add_number (json, "time_ns", rival->time_ns);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
