/* The tables of threads and functions. */
#include "src/analysis/hotspots.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define FUNCTION_WIDTH 41

char *
kp_text_name_namesakes (const char *raw, guint count)
{
  g_autofree char *name = kp_label_escape (raw);

  return count > 1 ? g_strdup_printf ("%s (%u)", name, count) : g_steal_pointer (&name);
}

char *
kp_text_describe_whole (const KpSelection *selection, KpEventKind view)
{
  static const char *const kinds[KP_N_EVENT_KINDS] = {
    [KP_EVENT_CPU] = "of busy CPU time",         [KP_EVENT_WAIT] = "of blocked time",
    [KP_EVENT_QUEUE] = "without a CPU",          [KP_EVENT_IO] = "of disk time",
    [KP_EVENT_GUEST_WAIT] = "that tasks waited", [KP_EVENT_NET] = "of CPU time for the network",
  };
  const KpProfile *profile = kp_selection_get_profile (selection);
  const guint64 whole = kp_hotspots_sum_busy_ns (selection, view);

  if (!kp_profile_weighs_time (profile))
    return g_strdup_printf ("%s events of %s", kp_figure_count (whole).text,
                            kp_profile_get_fact (profile, KP_FACT_EVENT));
  return g_strdup_printf ("the %s %s", kp_figure_time (whole).text, kinds[view]);
}

static void
append_thread_row (const KpProfile *profile, const char *name, const char *role,
                   const KpThreadShare *share, guint64 whole_ns, GString *out)
{
  kp_layout_cell (out, name, 21);
  g_string_append_printf (out, " %-8s %7s", role,
                          kp_figure_share (share->all.weight_ns, whole_ns).text);
  for (KpLayer layer = 0; layer < KP_N_LAYERS; layer++)
    g_string_append_printf (out, " %7s",
                            share->layers[layer].count == 0 &&
                                    kp_profile_excludes_layer (profile, layer)
                                ? "-"
                                : kp_figure_share (share->layers[layer].weight_ns, whole_ns).text);
  g_string_append_printf (out, " %7s\n", kp_figure_share (share->idle.weight_ns, whole_ns).text);
}

void
kp_text_threads (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) shares = kp_hotspots_by_thread (selection, KP_EVENT_CPU, TRUE);
  const KpThreadShare overall = kp_hotspots_overall (selection, KP_EVENT_CPU);
  const KpProfile *profile = kp_selection_get_profile (selection);
  const gboolean is_imported = kp_profile_is_imported (profile);
  const guint64 whole_ns =
      is_imported ? overall.all.weight_ns : kp_selection_get_measured_ns (selection);
  guint n_shown = 0;

  if (overall.all.count == 0)
    return;
  g_string_append_printf (out, "\n%-30s %7s %15s %15s\n",
                          is_imported ? "Share of the samples" : "Share of one host CPU", "",
                          "---- guest ----", "---- host -----");
  g_string_append_printf (out, "%-21s %-8s %7s %7s %7s %7s %7s %7s\n", "Thread", "Role", "All",
                          "User", "Kernel", "Kernel", is_imported ? "User" : "QEMU", "Idling");
  for (; n_shown < MIN (shares->len, max_rows); n_shown++) {
    const KpThreadShare *share = &g_array_index (shares, KpThreadShare, n_shown);
    g_autofree char *name =
        kp_text_name_namesakes (kp_thread_get_label (share->thread), share->n_threads);
    /* Samples may overshoot a short range, but a thread has no more than one CPU. */
    const gboolean is_one = share->n_threads == 1 && share->thread->id < KP_THREAD_FIRST_MERGED;

    if (share->all.count == 0 && max_rows != KP_ALL_ROWS)
      break;
    append_thread_row (profile, name, kp_role_name (share->thread->role), share,
                       is_one ? MAX (whole_ns, share->all.weight_ns) : whole_ns, out);
  }
  append_thread_row (profile, "All threads", "", &overall, whole_ns, out);
  kp_layout_left_out (out, shares->len, n_shown, "row");
}

static void
append_source (const KpSourcePlace *source, GString *out)
{
  g_autofree char *raw = source->path != NULL ? g_path_get_basename (source->path) : NULL;
  g_autofree char *file = raw != NULL ? kp_label_escape (raw) : NULL;

  if (file != NULL)
    g_string_append_printf (out, " %s:%u", file, source->line);
  if (source->inline_depth > 0)
    g_string_append (out, " (inlined)");
}

static void
append_function (const KpFunctionShare *share, guint64 whole_ns, GString *out)
{
  const char *module = share->function->module != NULL ? share->function->module : "-";

  g_string_append_printf (out, "%6s %6s  ", kp_figure_share (share->self.weight_ns, whole_ns).text,
                          kp_figure_share (share->total.weight_ns, whole_ns).text);
  kp_layout_cell (out, share->function->label, FUNCTION_WIDTH);
  g_string_append_c (out, ' ');
  if (share->hottest->source.path == NULL && share->hottest->source.inline_depth == 0) {
    kp_layout_last_cell (out, module);
    return;
  }
  g_string_append (out, module);
  append_source (&share->hottest->source, out);
  g_string_append_c (out, '\n');
}

void
kp_text_functions (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (selection, view);
  g_autofree char *whole = kp_text_describe_whole (selection, view);
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, view);
  const KpFunctionShare *all = (const KpFunctionShare *) shares->data;
  guint n_rows = 0;

  while (n_rows < shares->len && (all[n_rows].self.count > 0 || all[n_rows].self.weight_ns > 0))
    n_rows++;
  if (n_rows == 0)
    return;
  kp_layout_title (out, "Hottest functions, as shares of %s", whole);
  g_string_append_printf (out, "%6s %6s  %-*s %s\n", "Self", "Total", FUNCTION_WIDTH, "Function",
                          "Module");
  for (guint i = 0; i < MIN (n_rows, max_rows); i++)
    append_function (&all[i], whole_ns, out);
  kp_layout_left_out (out, n_rows, max_rows, "function");
}

void
kp_json_add_layers (JsonBuilder *json, const KpProfile *profile, const KpThreadShare *share)
{
  kp_json_begin_object (json, "layers");
  for (KpLayer layer = 0; layer < KP_N_LAYERS; layer++)
    kp_json_add_measure (json, kp_layer_id (layer),
                         share->layers[layer].count > 0 ||
                             !kp_profile_excludes_layer (profile, layer),
                         share->layers[layer].count);
  kp_json_add_number (json, "idle", share->idle.count);
  json_builder_end_object (json);
}

void
kp_json_add_threads (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) shares = kp_hotspots_by_thread (selection, KP_EVENT_CPU, FALSE);

  kp_json_begin_array (json, "threads");
  for (guint i = 0; i < shares->len; i++) {
    const KpThreadShare *share = &g_array_index (shares, KpThreadShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_thread_members (json, share->thread);
    kp_json_add_number (json, "samples", share->all.count);
    kp_json_add_number (json, "weight", share->all.weight_ns);
    kp_json_add_layers (json, kp_selection_get_profile (selection), share);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_json_add_functions (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (selection, view);

  kp_json_begin_array (json, "functions");
  for (guint i = 0; i < shares->len; i++) {
    const KpFunctionShare *share = &g_array_index (shares, KpFunctionShare, i);
    const KpFrame *frame = share->function->frame;

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", share->function->name);
    kp_json_add_boolean (json, "named", frame->name != NULL);
    kp_json_add_text (json, "layer", kp_layer_id (frame->layer));
    kp_json_add_text (json, "module", share->function->module);
    kp_json_add_text (json, "build_id", frame->mapping.build_id);
    kp_json_add_address (json, "offset", frame->function_offset);
    kp_json_add_source_members (json, &share->hottest->source);
    kp_json_add_boolean (json, "inlined", share->hottest->source.inline_depth > 0);
    kp_json_add_amounts (json, selection, share->self, share->total);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
