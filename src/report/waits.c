/* What threads were blocked on. */
#include "src/analysis/waits.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define NAME_WIDTH 22

/* Less than this share of the recording isn't worth a line of the summary. */
#define LEAST_HEADLINE_SHARE 0.01

void
kp_text_waits_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) shares = kp_waits_measure (selection);
  const KpWaitShare *longest;

  if (shares == NULL || shares->len == 0)
    return;
  longest = &g_array_index (shares, KpWaitShare, 0);
  if ((double) longest->amount.weight_ns >=
      LEAST_HEADLINE_SHARE * (double) kp_selection_get_duration_ns (selection))
    kp_layout_paragraph (
        out, "Blocked most: %s, for %s on %s (--view wait).", kp_thread_get_label (longest->thread),
        kp_figure_time (longest->amount.weight_ns).text, longest->cause->description);
}

void
kp_text_waits (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) shares = kp_waits_measure (selection);
  const KpThreadShare overall = kp_hotspots_overall (selection, KP_EVENT_WAIT);

  if (shares == NULL)
    return;
  if (shares->len == 0) {
    kp_layout_title (out, "No thread was blocked.");
    return;
  }
  kp_layout_title (out, "Blocked threads, without the %s that they waited for work",
                   kp_figure_time (overall.idle.weight_ns).text);
  g_string_append_printf (out, "%-*s %8s %9s  %s\n", NAME_WIDTH, "Thread", "Time", "Waits", "On");
  for (guint i = 0; i < MIN (shares->len, max_rows); i++) {
    const KpWaitShare *share = &g_array_index (shares, KpWaitShare, i);
    g_autofree char *name = kp_label_escape (kp_thread_get_label (share->thread));

    kp_layout_cell (out, name, NAME_WIDTH);
    g_string_append_printf (out, " %8s %9s  %s\n", kp_figure_time (share->amount.weight_ns).text,
                            kp_figure_count (share->amount.count).text, share->cause->description);
  }
  kp_layout_left_out (out, shares->len, max_rows, "row");
}

void
kp_json_add_waits (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) shares = kp_waits_measure (selection);

  if (shares == NULL) {
    kp_json_add_null (json, "waits");
    return;
  }
  kp_json_begin_array (json, "waits");
  for (guint i = 0; i < shares->len; i++) {
    const KpWaitShare *share = &g_array_index (shares, KpWaitShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "thread", share->thread->name);
    kp_json_add_text (json, "role", kp_role_name (share->thread->role));
    kp_json_add_text (json, "cause", share->cause->id);
    kp_json_add_number (json, "count", share->amount.count);
    kp_json_add_number (json, "time_ns", share->amount.weight_ns);
    kp_json_add_stack (json, "stack", selection, share->heaviest_stack);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
