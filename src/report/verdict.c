/* What the VM lost, and what the verdict on it rests on. */
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

static char *
describe_loss (const KpFindings *findings, const char *title)
{
  const KpHarm *harm = &findings->harm;
  GString *text = g_string_append (g_string_new (title), ": ");

  if (harm->vcpus.wall_ns > 0)
    g_string_append_printf (text, "%s of vCPU time",
                            kp_budget_share (&harm->vcpus, kp_harm_get_vcpu_ns (harm)).text);
  else
    g_string_append (text, "vCPU time unmeasured");
  if (harm->unseen_disk != NULL && harm->request_ns == 0)
    g_string_append (text, "; disk waits unmeasured");
  else if (harm->request_ns == 0)
    g_string_append (text, "; no disk waits");
  else
    g_string_append_printf (text, "; disk requests waited %s%s",
                            harm->unseen_disk != NULL ? "over " : "",
                            kp_figure_time (harm->request_ns).text);
  if (harm->stopped_ns > 0)
    g_string_append_printf (text, "; stopped for %s", kp_figure_time (harm->stopped_ns).text);
  else if (harm->has_stops && kp_findings_find (findings, "vm-paused") == NULL)
    g_string_append (text, "; never stopped");
  else
    g_string_append (text, "; stops unmeasured");
  return g_string_free (text, FALSE);
}

void
kp_text_loss (const KpFindings *findings, const char *title, GString *out)
{
  g_autofree char *line = describe_loss (findings, title);

  kp_layout_paragraph (out, "%s", line);
}

void
kp_text_loss_parts (const KpFindings *findings, GString *out)
{
  const KpHarm *harm = &findings->harm;
  const KpBudget *vcpus = &harm->vcpus;

  if (vcpus->wall_ns > 0)
    kp_layout_paragraph (out,
                         "The vCPUs had no host CPU for %s of their time, were blocked for %s%s%s.",
                         kp_budget_share (vcpus, harm->no_cpu_ns).text,
                         kp_budget_share (vcpus, harm->blocked_ns).text,
                         harm->has_exits ? ", and in exits for " : "",
                         harm->has_exits ? kp_budget_share (vcpus, harm->exit_ns).text : "");
}

/* Adds a sentence that lists the checks that are done, or those that aren't. */
static void
list_checks (const KpFindings *findings, gboolean are_done, gboolean only_important, GString *text)
{
  guint n_listed = 0;

  for (guint i = 0; i < findings->checks->len; i++) {
    const KpCheck *check = &g_array_index (findings->checks, KpCheck, i);

    if (check->is_done != are_done || (only_important && !check->is_important))
      continue;
    if (n_listed++ == 0)
      g_string_append_printf (text, "%s%s: ", text->len > 0 ? " " : "",
                              are_done ? "Checked" : "Not checked");
    g_string_append_printf (text, "%s%s", n_listed > 1 ? ", " : "", check->subject);
  }
  if (n_listed > 0)
    g_string_append_c (text, '.');
}

/* Returns: (transfer full): "" if the findings say all that is needed. */
static char *
describe_verdict (const KpFindings *findings, gboolean is_brief)
{
  GString *text = g_string_new (NULL);

  if (findings->verdict == KP_VERDICT_TOO_SHORT) {
    g_string_printf (text, "Too short to judge: %s at least %d s.",
                     kp_selection_has_all_time (findings->selection) ? "record for" : "give --time",
                     KP_FINDINGS_LEAST_SECONDS);
    return g_string_free (text, FALSE);
  }
  if (findings->verdict == KP_VERDICT_HEALTHY)
    g_string_append (text, "Nothing stands out.");
  else if (findings->verdict == KP_VERDICT_UNMEASURED)
    g_string_append (text, "No verdict: no host cause was found, but too little was measured.");
  if (findings->verdict != KP_VERDICT_FINDINGS)
    list_checks (findings, TRUE, FALSE, text);
  list_checks (findings, FALSE, is_brief && findings->verdict != KP_VERDICT_HEALTHY, text);
  return g_string_free (text, FALSE);
}

void
kp_text_verdict (const KpFindings *findings, gboolean is_brief, GString *out)
{
  g_autofree char *text = describe_verdict (findings, is_brief);

  if (text[0] != '\0')
    kp_layout_paragraph (out, "%s", text);
}

void
kp_json_add_loss (JsonBuilder *json, const KpFindings *findings)
{
  const KpHarm *harm = &findings->harm;
  const gboolean has_vcpus = harm->vcpus.wall_ns > 0;
  g_autofree char *summary = describe_loss (findings, "Lost");

  if (kp_profile_is_imported (kp_selection_get_profile (findings->selection))) {
    kp_json_add_null (json, "loss");
    return;
  }
  kp_json_begin_object (json, "loss");
  kp_json_add_text (json, "summary", summary);
  kp_json_add_measure (json, "vcpu_ns", has_vcpus, kp_harm_get_vcpu_ns (harm));
  kp_json_add_measure (json, "vcpu_wall_ns", has_vcpus, harm->vcpus.wall_ns);
  kp_json_add_measure (json, "no_cpu_ns", has_vcpus, harm->no_cpu_ns);
  kp_json_add_measure (json, "blocked_ns", has_vcpus, harm->blocked_ns);
  kp_json_add_measure (json, "exit_ns", has_vcpus && harm->has_exits, harm->exit_ns);
  kp_json_add_measure (json, "request_ns", harm->unseen_disk == NULL || harm->request_ns > 0,
                       harm->request_ns);
  kp_json_add_measure (json, "stopped_ns", harm->has_stops, harm->stopped_ns);
  json_builder_end_object (json);
}

void
kp_json_add_verdict (JsonBuilder *json, const KpFindings *findings)
{
  g_autofree char *summary = describe_verdict (findings, FALSE);

  kp_json_add_loss (json, findings);
  kp_json_add_own_cost (json, findings);
  kp_json_add_text (json, "verdict", kp_verdict_id (findings->verdict));
  kp_json_add_text (json, "verdict_summary", summary);
  kp_json_begin_array (json, "checks");
  for (guint i = 0; i < findings->checks->len; i++) {
    const KpCheck *check = &g_array_index (findings->checks, KpCheck, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "id", check->id);
    kp_json_add_text (json, "subject", check->subject);
    kp_json_add_boolean (json, "done", check->is_done);
    kp_json_add_boolean (json, "important", check->is_important);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
