/* The guest's busiest processes, each with its hottest functions. */
#include "src/analysis/processes.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define NAME_WIDTH 21
#define SHARES_WIDTH 24
#define FUNCTION_WIDTH 27
#define HEADLINE_PROCESSES 3
#define JSON_FUNCTIONS 10

/* Returns: (transfer full): such as "postgres (4)". */
static char *
name_processes (const KpProcessShare *share)
{
  return kp_text_name_namesakes (share->process.name, share->n_processes);
}

static KpFigure
share_cpu (const KpSelection *selection, KpAmount amount)
{
  return kp_figure_share (amount.weight_ns, kp_selection_get_measured_ns (selection));
}

/* Ends the line, with the function at @index if there is one. */
static void
append_function (const KpProcessShare *share, guint index, GString *out)
{
  if (index < share->functions->len) {
    const KpProcessFunction *hot = &g_array_index (share->functions, KpProcessFunction, index);

    g_string_append_printf (out, " %5s  ",
                            kp_figure_share (hot->self.weight_ns, share->all.weight_ns).text);
    kp_layout_cell (out, hot->function->label, FUNCTION_WIDTH);
  }
  kp_layout_end_line (out);
}

/* Returns: (transfer full): what is known of it besides its name, a line each. */
static GPtrArray *
list_details (const KpProcess *process)
{
  const char *const texts[] = { process->texts.program, process->texts.arguments,
                                process->texts.cgroup };
  GPtrArray *details = g_ptr_array_new_with_free_func (g_free);

  if (process->pid != 0)
    g_ptr_array_add (details, g_strdup_printf ("  pid %" G_GUINT64_FORMAT, process->pid));
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    if (texts[i] != NULL)
      g_ptr_array_add (details, g_strconcat ("  ", texts[i], NULL));
  return details;
}

static void
append_process (const KpSelection *selection, const KpProcessShare *share, guint max_lines,
                GString *out)
{
  g_autofree char *name = name_processes (share);
  g_autoptr (GPtrArray) details = list_details (&share->process);
  const guint n_lines = MIN (MAX (share->functions->len, details->len + 1), max_lines);

  kp_layout_cell (out, name, NAME_WIDTH);
  g_string_append_printf (out, " %5s %5s %5s %5s", share_cpu (selection, share->all).text,
                          share_cpu (selection, share->user).text,
                          share_cpu (selection, share->kernel).text,
                          share_cpu (selection, share->host).text);
  append_function (share, 0, out);
  for (guint i = 1; i < n_lines; i++) {
    kp_layout_cell (out, i <= details->len ? details->pdata[i - 1] : "", NAME_WIDTH + SHARES_WIDTH);
    append_function (share, i, out);
  }
}

void
kp_text_processes (const KpSelection *selection, guint max_processes, guint max_lines_each,
                   GString *out)
{
  g_autoptr (GArray) shares = kp_processes_measure (selection, TRUE);
  const KpAmount unknown = kp_processes_sum_unknown (selection);
  KpAmount rest = { 0 };
  guint n_left_out = 0, n_functions_left_out = 0;

  if (shares->len == 0)
    return;
  kp_layout_title (
      out, "Busiest processes, as shares of one host CPU; their functions, of their own time");
  g_string_append_printf (out, "%-*s %5s %5s %5s %5s %5s  %s\n", NAME_WIDTH, "Guest process", "CPU",
                          "user", "kern", "host", "Of it", "Hottest in it");
  for (guint i = 0; i < shares->len; i++) {
    const KpProcessShare *share = &g_array_index (shares, KpProcessShare, i);

    if (i < max_processes) {
      append_process (selection, share, max_lines_each, out);
      n_functions_left_out += kp_excess (share->functions->len, max_lines_each);
    } else {
      kp_amount_merge (&rest, share->all);
      n_left_out += share->n_processes;
    }
  }
  if (n_left_out > 0)
    kp_layout_paragraph (out,
                         "  And %s more, with %s; 'kvmprof report --process NAME' shows any one.",
                         kp_figure_count (n_left_out).text, share_cpu (selection, rest).text);
  if (max_lines_each > 1 && n_functions_left_out > 0 &&
      kp_selection_get_process (selection) == NULL)
    kp_layout_paragraph (out, "  Those shown have %s more functions, which --process NAME lists.",
                         kp_figure_count (n_functions_left_out).text);
  if (unknown.count > 0)
    kp_layout_paragraph (out, "No process is known for %s of a CPU in the guest.",
                         share_cpu (selection, unknown).text);
}

void
kp_text_processes_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) shares = kp_processes_measure (selection, TRUE);
  g_autoptr (GString) line = g_string_new (NULL);

  /* The busiest may be among those that aren't known. */
  if (shares->len == 0 || g_array_index (shares, KpProcessShare, 0).all.weight_ns <
                              kp_processes_sum_unknown (selection).weight_ns)
    return;
  for (guint i = 0; i < MIN (shares->len, HEADLINE_PROCESSES); i++) {
    const KpProcessShare *share = &g_array_index (shares, KpProcessShare, i);
    g_autofree char *name = name_processes (share);
    const gsize length = line->len;

    g_string_append_printf (line, "%s %s %s%s", i == 0 ? "Busiest:" : ";", name,
                            share_cpu (selection, share->all).text, i == 0 ? " of a CPU" : "");
    if (share->functions->len > 0)
      g_string_append_printf (
          line, " (hottest: %s)",
          g_array_index (share->functions, KpProcessFunction, 0).function->label);
    if (i > 0 && line->len >= KP_SCREEN_COLUMNS) {
      g_string_truncate (line, length);
      break;
    }
  }
  kp_layout_paragraph (out, "%s.", line->str);
}

static void
add_amount_members (JsonBuilder *json, KpAmount amount)
{
  kp_json_add_number (json, "samples", amount.count);
  kp_json_add_number (json, "weight", amount.weight_ns);
}

static void
add_functions (JsonBuilder *json, const GArray *functions)
{
  kp_json_begin_array (json, "functions");
  for (guint i = 0; i < MIN (functions->len, JSON_FUNCTIONS); i++) {
    const KpProcessFunction *hot = &g_array_index (functions, KpProcessFunction, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", hot->function->name);
    kp_json_add_text (json, "layer", kp_layer_id (hot->function->frame->layer));
    kp_json_add_text (json, "module", hot->function->module);
    add_amount_members (json, hot->self);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_json_add_process_members (JsonBuilder *json, const KpProcess *process)
{
  kp_json_add_text (json, "name", process->name);
  kp_json_add_measure (json, "pid", process->pid != 0, process->pid);
  kp_json_add_text (json, "program", process->texts.program);
  kp_json_add_text (json, "cgroup", process->texts.cgroup);
}

void
kp_json_add_processes (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) shares = kp_processes_measure (selection, FALSE);

  kp_json_begin_array (json, "processes");
  for (guint i = 0; i < shares->len; i++) {
    const KpProcessShare *share = &g_array_index (shares, KpProcessShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_process_members (json, &share->process);
    kp_json_add_text (json, "arguments", share->process.texts.arguments);
    add_amount_members (json, share->all);
    kp_json_begin_object (json, "layers");
    kp_json_add_number (json, kp_layer_id (KP_LAYER_GUEST_USER), share->user.count);
    kp_json_add_number (json, kp_layer_id (KP_LAYER_GUEST_KERNEL), share->kernel.count);
    kp_json_add_number (json, "host", share->host.count);
    json_builder_end_object (json);
    add_functions (json, share->functions);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
