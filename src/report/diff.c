/* What changed between two profiles. */
#include "src/report/diff.h"
#include "src/analysis/losses.h"
#include "src/analysis/ranking.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define NAME_WIDTH 58
#define MAX_ROWS 15
#define MAX_RANKED 6

static const char *const titles[KP_N_TOPICS] = {
  [KP_TOPIC_BUDGET] = "Time budget", [KP_TOPIC_EXITS] = "Exits",         [KP_TOPIC_DISKS] = "Disks",
  [KP_TOPIC_NICS] = "Network",       [KP_TOPIC_FUNCTIONS] = "Functions",
};

static void
describe_side (const char *title, const KpDiffSide *side, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (side->selection);
  const char *name = kp_profile_get_fact (profile, KP_FACT_NAME);
  const char *path = kp_profile_get_path (profile);
  g_auto (GStrv) losses = kp_losses_describe (side->selection);

  kp_layout_paragraph (
      out, "%s: %s%s%s, %s samples in %s", title, path != NULL ? path : "",
      path != NULL && name != NULL ? ", of " : "", name != NULL ? name : "",
      kp_figure_count (kp_selection_count_events (side->selection, KP_EVENT_CPU)).text,
      kp_figure_time (kp_selection_get_duration_ns (side->selection)).text);
  kp_text_range (side->selection, "  ", out);

  for (char **loss = losses; *loss != NULL; loss++)
    kp_layout_paragraph (out, "  Note: %s.", *loss);
}

static void
append_findings (const KpDiff *diff, GString *out)
{
  static const char *const fates[] = {
    [KP_FINDING_WENT] = "Gone", [KP_FINDING_CAME] = "New", [KP_FINDING_STAYED] = "Still there"
  };

  if (diff->findings == NULL)
    kp_layout_paragraph (out, "Findings: not compared, since one recording has no verdict.");
  else if (diff->findings->len == 0)
    kp_layout_paragraph (out, "Findings: none, before or after.");
  for (guint i = 0; diff->findings != NULL && i < diff->findings->len; i++) {
    const KpFindingChange *change = &g_array_index (diff->findings, KpFindingChange, i);

    kp_layout_paragraph (out, "%s: %s. %s", fates[change->fate], change->latest->id,
                         change->latest->summary);
  }
}

KpFigure
kp_text_format_metric (KpUnit unit, double value)
{
  KpFigure figure = (unit == KP_UNIT_PER_S         ? kp_figure_count
                     : unit == KP_UNIT_BYTES_PER_S ? kp_figure_bytes
                                                   : kp_figure_time) (kp_figure_round (value));

  if (unit != KP_UNIT_NS)
    g_strlcat (figure.text, "/s", sizeof figure.text);
  return figure;
}

/* A percentage is only ever shown where a report has the same one. */
static void
append_value (KpUnit unit, gboolean is_share, double value, GString *out)
{
  g_string_append_printf (out, " %10s",
                          (is_share ? kp_figure_share (kp_figure_round (value), KP_NS_PER_S)
                                    : kp_text_format_metric (unit, value))
                              .text);
}

static void
append_row (const char *name, KpUnit unit, gboolean is_share, double before, double after,
            GString *out)
{
  kp_layout_cell (out, name, NAME_WIDTH);
  append_value (unit, is_share, before, out);
  append_value (unit, is_share, after, out);
  g_string_append_c (out, '\n');
}

static void
count_left_out (guint n_rows, guint n_shown, GString *out)
{
  if (n_rows > n_shown)
    g_string_append_printf (out, "  And %u more; see --format json.\n", n_rows - n_shown);
}

static void
append_changes (const char *title, const GArray *changes, gboolean are_shares, GString *out)
{
  g_string_append_c (out, '\n');
  if (changes == NULL || changes->len == 0) {
    kp_layout_paragraph (out, "%s: %s.", title,
                         changes == NULL ? "not measured in both recordings"
                                         : "no change beyond noise");
    return;
  }
  g_string_append_printf (out, "%-*s %10s %10s\n", NAME_WIDTH, title, "before", "after");
  for (guint i = 0; i < MIN (changes->len, MAX_ROWS); i++) {
    const KpChange *change = &g_array_index (changes, KpChange, i);
    g_autofree char *name =
        g_strdup_printf ("  %s: %s", change->metric->label, change->metric->measure);

    append_row (name, change->metric->unit, are_shares, change->before, change->after, out);
  }
  count_left_out (changes->len, MAX_ROWS, out);
}

static gboolean
has_nics (const KpDiffSide *side)
{
  return kp_profile_get_nic_fact (kp_selection_get_profile (side->selection), 0, "name") != NULL;
}

static void
append_ranking (const KpDiff *diff, GString *out)
{
  g_autoptr (GArray) ranking = kp_ranking_new (diff);

  if (ranking->len == 0)
    return;
  g_string_append_printf (out, "%-*s %10s %10s\n", NAME_WIDTH,
                          "Better or worse, by the time gained or lost each second", "before",
                          "after");
  for (guint i = 0; i < MIN (ranking->len, MAX_RANKED); i++) {
    const KpImpact *impact = &g_array_index (ranking, KpImpact, i);
    g_autofree char *name = g_strdup_printf (
        "%-6s %7s  %s", impact->loss_ns > 0 ? "worse" : "better",
        kp_figure_time (kp_figure_round (ABS (impact->loss_ns))).text, impact->title);

    append_row (name, impact->unit, impact->is_share, impact->before, impact->after, out);
  }
  count_left_out (ranking->len, MAX_RANKED, out);
  g_string_append_c (out, '\n');
}

void
kp_report_diff_text (const KpDiff *diff, GString *out)
{
  const gboolean is_timed =
      kp_profile_weighs_time (kp_selection_get_profile (diff->after.selection));

  describe_side ("Before", &diff->before, out);
  describe_side ("After", &diff->after, out);
  g_string_append_c (out, '\n');
  if (!diff->is_too_short)
    append_ranking (diff, out);
  kp_text_tuning (diff, out);
  if (diff->is_too_short) {
    kp_layout_paragraph (out,
                         "Too short to tell a change from noise: record each for at least %d s.",
                         KP_FINDINGS_LEAST_SECONDS);
    return;
  }
  if (diff->findings != NULL) {
    kp_text_loss (diff->before.findings, "Lost before", out);
    kp_text_loss (diff->after.findings, "Lost after", out);
  }
  append_findings (diff, out);
  for (KpTopic topic = 0; topic < KP_N_TOPICS; topic++)
    if ((diff->changes[topic] != NULL ||
         kp_selection_get_process (diff->after.selection) == NULL) &&
        (topic != KP_TOPIC_NICS || has_nics (&diff->before) || has_nics (&diff->after)))
      append_changes (titles[topic], diff->changes[topic], topic == KP_TOPIC_BUDGET || !is_timed,
                      out);
  g_string_append (
      out, is_timed
               ? "\n100% is the threads' own wall time; /s is for each second of a recording.\n"
               : "\n100% is all the events of a recording.\n");
  if (diff->before.doubt + diff->after.doubt > 0)
    kp_layout_paragraph (out, "Functions are scaled up for lost samples, and a change that the "
                              "losses could explain is left out.");
}

static void
add_side (JsonBuilder *json, const char *key, const KpDiffSide *side)
{
  g_auto (GStrv) losses = kp_losses_describe (side->selection);

  kp_json_begin_object (json, key);
  kp_json_add_text (json, "name",
                    kp_profile_get_fact (kp_selection_get_profile (side->selection), KP_FACT_NAME));
  kp_json_add_text (json, "file", kp_profile_get_path (kp_selection_get_profile (side->selection)));
  kp_json_add_range (json, side->selection);
  kp_json_add_number (json, "samples", kp_selection_count_events (side->selection, KP_EVENT_CPU));
  kp_json_add_text (json, "verdict", kp_verdict_id (side->findings->verdict));
  kp_json_add_loss (json, side->findings);
  kp_json_begin_array (json, "losses");
  for (char **loss = losses; *loss != NULL; loss++)
    kp_json_add_text (json, NULL, *loss);
  json_builder_end_array (json);
  json_builder_end_object (json);
}

static void
add_finding (JsonBuilder *json, gconstpointer element)
{
  const KpFindingChange *change = element;

  kp_json_add_text (json, "id", change->latest->id);
  kp_json_add_text (json, "change", kp_finding_fate_id (change->fate));
  kp_json_add_text (json, "summary", change->latest->summary);
}

static void
add_values (JsonBuilder *json, KpUnit unit, double before, double after)
{
  static const char *const units[] = { [KP_UNIT_NS_PER_S] = "ns/s",
                                       [KP_UNIT_PER_S] = "1/s",
                                       [KP_UNIT_BYTES_PER_S] = "B/s",
                                       [KP_UNIT_NS] = "ns" };

  kp_json_add_text (json, "unit", units[unit]);
  kp_json_add_number (json, "before", kp_figure_round (before));
  kp_json_add_number (json, "after", kp_figure_round (after));
}

static void
add_change (JsonBuilder *json, gconstpointer element)
{
  const KpChange *change = element;

  kp_json_add_text (json, "name", change->metric->label);
  kp_json_add_text (json, "measure", change->metric->measure);
  add_values (json, change->metric->unit, change->before, change->after);
}

static void
add_impact (JsonBuilder *json, gconstpointer element)
{
  const KpImpact *impact = element;

  kp_json_add_text (json, "title", impact->title);
  kp_json_add_text (json, "effect", impact->loss_ns > 0 ? "worse" : "better");
  kp_json_add_number (json, "ns_per_s", kp_figure_round (ABS (impact->loss_ns)));
  add_values (json, impact->unit, impact->before, impact->after);
  kp_json_add_boolean (json, "is_share", impact->is_share);
}

/* @list: (nullable) */
static void
add_list (JsonBuilder *json, const char *key, GArray *list,
          void (*add_members) (JsonBuilder *, gconstpointer))
{
  if (list == NULL) {
    kp_json_add_null (json, key);
    return;
  }
  kp_json_begin_array (json, key);
  for (gsize i = 0; i < list->len; i++) {
    kp_json_begin_object (json, NULL);
    add_members (json, list->data + i * g_array_get_element_size (list));
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_json_add_diff_members (JsonBuilder *json, const KpDiff *diff)
{
  static const char *const keys[KP_N_TOPICS] = {
    [KP_TOPIC_BUDGET] = "budget", [KP_TOPIC_EXITS] = "exits",         [KP_TOPIC_DISKS] = "disks",
    [KP_TOPIC_NICS] = "nics",     [KP_TOPIC_FUNCTIONS] = "functions",
  };
  g_autoptr (GArray) ranking = diff->is_too_short ? NULL : kp_ranking_new (diff);

  add_side (json, "before", &diff->before);
  add_side (json, "after", &diff->after);
  add_list (json, "ranking", ranking, add_impact);
  kp_json_add_tuning (json, diff);
  add_list (json, "findings", diff->findings, add_finding);
  for (KpTopic topic = 0; topic < KP_N_TOPICS; topic++)
    add_list (json, keys[topic], diff->changes[topic], add_change);
}

void
kp_report_diff_json (const KpDiff *diff, GString *out)
{
  g_autoptr (JsonBuilder) json = kp_json_new ();

  kp_json_add_diff_members (json, diff);
  kp_json_finish (json, out);
}
