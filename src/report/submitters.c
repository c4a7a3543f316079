/* The guest's processes that disk requests were made for. */
#include "src/analysis/disks.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define SUBMITTER_WIDTH 30

static KpSubmitter
sum_up (const GArray *submitters)
{
  KpSubmitter all = { NULL };

  for (guint i = 0; i < submitters->len; i++) {
    all.time_ns += g_array_index (submitters, KpSubmitter, i).time_ns;
    all.guest_time_ns += g_array_index (submitters, KpSubmitter, i).guest_time_ns;
  }
  return all;
}

static void
append_submitters (const GArray *submitters, guint max_rows, GString *out)
{
  const KpSubmitter all = sum_up (submitters);
  guint n_shown = 0;

  kp_layout_title (out, "Who used the disks, as shares of the %s of disk time",
                   kp_figure_time (all.time_ns).text);
  g_string_append_printf (out, "%-*s %9s %7s %10s\n", SUBMITTER_WIDTH, "Guest process (inferred)",
                          "I/O time", "Share", "Requests");
  for (guint i = 0; i < submitters->len; i++) {
    const KpSubmitter *submitter = &g_array_index (submitters, KpSubmitter, i);
    g_autofree char *name = NULL;

    if (i >= max_rows && submitter->process != NULL)
      continue;
    n_shown++;
    name =
        submitter->process != NULL ? kp_label_escape (submitter->process) : g_strdup ("[unlinked]");
    kp_layout_cell (out, name, SUBMITTER_WIDTH);
    g_string_append_printf (out, " %9s %7s %10s\n", kp_figure_time (submitter->time_ns).text,
                            kp_figure_share (submitter->time_ns, all.time_ns).text,
                            kp_figure_count (submitter->count).text);
  }
  kp_layout_left_out (out, submitters->len, n_shown, "row");
  if (all.guest_time_ns > 0)
    kp_layout_paragraph (
        out, "The host has no I/O to time for some disks, so %s of that is the guest's time.",
        kp_figure_share (all.guest_time_ns, all.time_ns).text);
}

void
kp_text_submitters (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) submitters = kp_submitters_measure (selection);

  if (submitters == NULL)
    return;
  if (submitters->len > 0)
    append_submitters (submitters, max_rows, out);
  else if (kp_selection_get_process (selection) != NULL)
    g_string_append (out, "\nNo sampled request to the host is linked to that process.\n");
  else if (!kp_selection_has_all_threads (selection))
    g_string_append (out, "\nNo request to the host came from the chosen threads.\n");
  else if (!kp_selection_has_whole_vm (selection))
    g_string_append (out, "\nNo request for that disk began or ended on the host.\n");
  else
    g_string_append (out, "\nNo disk request began or ended on the host.\n");
}

void
kp_json_add_submitters (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) submitters = kp_submitters_measure (selection);

  if (submitters == NULL) {
    kp_json_add_null (json, "submitters");
    return;
  }
  kp_json_begin_array (json, "submitters");
  for (guint i = 0; i < submitters->len; i++) {
    const KpSubmitter *submitter = &g_array_index (submitters, KpSubmitter, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "process", submitter->process);
    kp_json_add_number (json, "count", submitter->count);
    kp_json_add_number (json, "time_ns", submitter->time_ns);
    kp_json_add_number (json, "guest_time_ns", submitter->guest_time_ns);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
