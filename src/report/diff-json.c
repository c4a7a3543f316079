#include "src/analysis/losses.h"
#include "src/base/figure.h"
#include "src/profile/facts.h"
#include "src/report/diff.h"
#include "src/report/json.h"

static void
add_side (JsonBuilder *json, const char *key, const KpDiffSide *side)
{
  g_auto (GStrv) losses = kp_losses_describe (side->selection);

  kp_json_begin_object (json, key);
  kp_json_add_text (json, "name",
                    kp_profile_get_fact (kp_selection_get_profile (side->selection), KP_FACT_NAME));
  kp_json_add_range (json, side->selection);
  kp_json_add_number (json, "samples", kp_selection_count_events (side->selection, KP_EVENT_CPU));
  kp_json_add_text (json, "verdict", kp_verdict_id (side->findings->verdict));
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
add_change (JsonBuilder *json, gconstpointer element)
{
  static const char *const units[] = {
    [KP_UNIT_NS_PER_S] = "ns/s", [KP_UNIT_PER_S] = "1/s", [KP_UNIT_NS] = "ns"
  };
  const KpChange *change = element;

  kp_json_add_text (json, "name", change->metric->label);
  kp_json_add_text (json, "measure", change->metric->measure);
  kp_json_add_text (json, "unit", units[change->metric->unit]);
  kp_json_add_number (json, "before", kp_figure_round (change->before));
  kp_json_add_number (json, "after", kp_figure_round (change->after));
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
    [KP_TOPIC_BUDGET] = "budget",
    [KP_TOPIC_EXITS] = "exits",
    [KP_TOPIC_DISKS] = "disks",
    [KP_TOPIC_FUNCTIONS] = "functions",
  };

  add_side (json, "before", &diff->before);
  add_side (json, "after", &diff->after);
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
