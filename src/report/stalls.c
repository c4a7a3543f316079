/* The intervals in which something made no progress. */
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

/* Returns: (transfer full) (nullable): in the recorded host's own time zone. */
static char *
format_start (const KpFindings *findings, const KpStall *stall, const char *format)
{
  const char *text =
      kp_profile_get_fact (kp_selection_get_profile (findings->selection), KP_FACT_STARTED);
  g_autoptr (GDateTime) started = text != NULL ? g_date_time_new_from_iso8601 (text, NULL) : NULL;
  /* That fact leaves off the fraction of its second, which is a half on average. */
  g_autoptr (GDateTime) start =
      started != NULL
          ? g_date_time_add (started,
                             (GTimeSpan) ((stall->span.from_ns + KP_NS_PER_S / 2) / KP_NS_PER_US))
          : NULL;

  return start != NULL ? g_date_time_format (start, format) : NULL;
}

static char *
describe (const KpFindings *findings, const KpStall *stall)
{
  g_autofree char *time = format_start (findings, stall, " (%T)");
  g_autofree char *victim = kp_stall_name_victim (stall);
  g_autofree char *cause = kp_stall_explain (stall, findings->selection);

  return g_strdup_printf ("At %.1f s%s, %s stalled for %s%s: %s.",
                          (double) stall->span.from_ns / KP_NS_PER_S, time != NULL ? time : "",
                          victim, kp_figure_time (kp_span_length (stall->span)).text,
                          stall->has_ended ? "" : " and counting", cause);
}

static int
compare_lengths (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (kp_span_length (((const KpStall *) left)->span),
                             kp_span_length (((const KpStall *) right)->span));
}

static GArray *
sort_by_length (const KpFindings *findings)
{
  GArray *stalls = g_array_copy (findings->stalls);

  g_array_sort (stalls, compare_lengths);
  return stalls;
}

void
kp_text_stalls_headline (const KpFindings *findings, GString *out)
{
  g_autoptr (GArray) stalls = sort_by_length (findings);
  g_autofree char *longest =
      stalls->len > 0 ? describe (findings, (const KpStall *) stalls->data) : NULL;

  if (stalls->len > 1)
    kp_layout_paragraph (out, "%s That is the longest of %u stalls.", longest, stalls->len);
  else if (stalls->len == 1)
    kp_layout_paragraph (out, "%s", longest);
}

void
kp_text_stalls (const KpFindings *findings, guint max_rows, GString *out)
{
  g_autoptr (GArray) stalls = sort_by_length (findings);

  if (stalls->len > 0)
    g_string_append (out, "\nStalls, longest first\n");
  for (guint i = 0; i < MIN (stalls->len, max_rows); i++) {
    const KpStall *stall = &g_array_index (stalls, KpStall, i);
    g_autofree char *line = describe (findings, stall);

    kp_layout_paragraph (out, "%s", line);
    kp_text_proof (findings, "Stack", &stall->proof, stall->view, max_rows == KP_ALL_ROWS, out);
    kp_text_holder (findings, &stall->holder, max_rows == KP_ALL_ROWS, out);
  }
  kp_layout_left_out (out, stalls->len, max_rows, "stall");
}

static void
add_stall (JsonBuilder *json, const KpFindings *findings, const KpStall *stall)
{
  g_autofree char *time = format_start (findings, stall, KP_STARTED_FORMAT);
  g_autofree char *victim = kp_stall_name_victim (stall);
  g_autofree char *summary = describe (findings, stall);

  kp_json_begin_object (json, NULL);
  kp_json_add_number (json, "start_ns", stall->span.from_ns);
  kp_json_add_text (json, "time", time);
  kp_json_add_number (json, "duration_ns", kp_span_length (stall->span));
  kp_json_add_boolean (json, "ended", stall->has_ended);
  kp_json_add_text (json, "kind", kp_stall_kind_id (stall->kind));
  kp_json_add_text (json, "who", victim);
  kp_json_add_text (json, "cause", kp_stall_cause_id (stall->cause));
  kp_json_add_text (json, "summary", summary);
  kp_json_add_proof (json, findings, &stall->proof, stall->view);
  kp_json_add_holder (json, findings, &stall->holder);
  json_builder_end_object (json);
}

void
kp_json_add_stalls (JsonBuilder *json, const KpFindings *findings)
{
  if (!findings->harm.has_stops && findings->stalls->len == 0) {
    kp_json_add_null (json, "stalls");
    return;
  }
  kp_json_begin_array (json, "stalls");
  for (guint i = 0; i < findings->stalls->len; i++)
    add_stall (json, findings, &g_array_index (findings->stalls, KpStall, i));
  json_builder_end_array (json);
}
