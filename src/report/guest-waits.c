/* What the guest's tasks waited for. */
#include "src/analysis/guest-waits.h"
#include "src/analysis/guest-counters.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define NAME_WIDTH 25
#define UNKNOWN_NAME "(not known)"

/* Less than this share of the recording isn't worth a line of the summary. */
#define LEAST_HEADLINE_SHARE 0.1

static char *
name_row (const KpProcessWaits *waits)
{
  return kp_text_name_namesakes (waits->process.name != NULL ? waits->process.name : UNKNOWN_NAME,
                                 waits->n_processes);
}

void
kp_text_guest_waits_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) rows = kp_guest_waits_measure (selection, TRUE);
  const KpProcessWaits *worst;
  g_autofree char *name = NULL;
  KpWaitKind kind;

  if (rows == NULL || rows->len == 0)
    return;
  worst = &g_array_index (rows, KpProcessWaits, 0);
  kind = kp_process_waits_find_worst (worst);
  name = name_row (worst);
  if ((double) worst->time_ns[kind] >=
      LEAST_HEADLINE_SHARE * (double) kp_selection_get_duration_ns (selection))
    kp_layout_paragraph (out, "In the guest, %s waited %s for %s (--view guest-wait).", name,
                         kp_figure_time (worst->time_ns[kind]).text, kp_wait_kind_describe (kind));
}

static void
append_row (const char *name, const KpProcessWaits *waits, GString *out)
{
  kp_layout_cell (out, name, NAME_WIDTH);
  for (KpWaitKind kind = 0; kind < KP_WAIT_WORK; kind++)
    g_string_append_printf (
        out, " %8s", waits->time_ns[kind] > 0 ? kp_figure_time (waits->time_ns[kind]).text : "-");
  g_string_append_c (out, '\n');
}

static void
append_table (const GArray *rows, guint max_rows, GString *out)
{
  guint n_busy = 0;

  g_string_append_printf (out, "%-*s %8s %8s %8s %8s %8s %8s\n", NAME_WIDTH,
                          "Guest process waited for", "Disk", "Lock", "Memory", "CPU", "Quota",
                          "Other");
  for (; n_busy < rows->len && g_array_index (rows, KpProcessWaits, n_busy).busy_ns > 0; n_busy++) {
    const KpProcessWaits *waits = &g_array_index (rows, KpProcessWaits, n_busy);
    g_autofree char *name = name_row (waits);

    if (n_busy < max_rows)
      append_row (name, waits, out);
  }
  if (n_busy > 1) {
    const KpProcessWaits all = kp_guest_waits_sum (rows);

    append_row ("All", &all, out);
  }
  kp_layout_left_out (out, n_busy, max_rows, "row");
}

void
kp_text_guest_waits (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GArray) rows = kp_guest_waits_measure (selection, TRUE);
  const KpSurveyed surveyed = kp_selection_get_surveyed (selection, KP_SURVEYED_TASKS);
  g_autofree char *span = kp_text_describe_coverage (selection, surveyed.time_ns);
  KpProcessWaits all;

  if (rows == NULL && view == KP_EVENT_GUEST_WAIT)
    kp_layout_title (out, "The guest's tasks were not sampled. That needs root, KVM, a guest with "
                          "Linux 5.10 or later and BTF, and a recording with guest stacks.");
  if (rows == NULL || (rows->len == 0 && !kp_selection_has_all_threads (selection)))
    return;
  all = kp_guest_waits_sum (rows);
  g_string_append_c (out, '\n');
  if (all.busy_ns > 0)
    append_table (rows, max_rows, out);
  kp_layout_paragraph (
      out, "%s %s %s at the guest's tasks%s. Waiting for work, %s in all, is left out.",
      all.busy_ns > 0 ? "These are sums over threads, from" : "None was held up in",
      kp_figure_count (MAX (surveyed.n_rounds, 1)).text, surveyed.n_rounds > 1 ? "looks" : "look",
      span, kp_figure_time (all.time_ns[KP_WAIT_WORK]).text);
}

void
kp_json_add_guest_waits (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) rows = kp_guest_waits_measure (selection, FALSE);

  if (rows == NULL) {
    kp_json_add_null (json, "guest_waits");
    return;
  }
  kp_json_begin_object (json, "guest_waits");
  kp_json_add_number (json, "covered_ns",
                      kp_selection_get_surveyed (selection, KP_SURVEYED_TASKS).time_ns);
  kp_json_add_number (json, "looks",
                      kp_selection_get_surveyed (selection, KP_SURVEYED_TASKS).n_rounds);
  kp_json_begin_array (json, "processes");
  for (guint i = 0; i < rows->len; i++) {
    const KpProcessWaits *waits = &g_array_index (rows, KpProcessWaits, i);
    const KpStackTotal *heaviest = waits->heaviest[kp_process_waits_find_worst (waits)];

    kp_json_begin_object (json, NULL);
    kp_json_add_process_members (json, &waits->process);
    for (KpWaitKind kind = 0; kind < KP_N_WAIT_KINDS; kind++) {
      g_autofree char *key = g_strconcat (kp_wait_kind_id (kind), "_ns", NULL);

      kp_json_add_number (json, key, waits->time_ns[kind]);
    }
    if (heaviest != NULL)
      kp_json_add_stack (json, "stack", selection, heaviest->stack);
    else
      kp_json_add_null (json, "stack");
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  json_builder_end_object (json);
}
