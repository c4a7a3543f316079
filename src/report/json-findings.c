/* The findings' part of the JSON report. */
#include "src/analysis/findings/findings.h"
#include "src/report/json.h"
#include "src/report/report.h"

static void
add_proof (JsonBuilder *json, const KpFindings *findings, const KpFinding *finding)
{
  if (finding->proof == NULL) {
    kp_json_add_null (json, "stack");
    return;
  }
  kp_json_begin_object (json, "stack");
  kp_json_add_text (json, "view", kp_report_view_name (finding->view));
  kp_json_add_text (json, "thread", finding->proof->thread->name);
  kp_json_add_stack (json, "frames", findings->selection, finding->proof->stack);
  json_builder_end_object (json);
}

static void
add_finding (JsonBuilder *json, const KpFindings *findings, const KpFinding *finding)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "id", finding->id);
  kp_json_add_text (json, "summary", finding->summary);
  kp_json_add_number (json, "cost_ns", finding->cost_ns);
  kp_json_begin_object (json, "evidence");
  for (guint i = 0; i < finding->evidence->len; i++) {
    const KpEvidence *evidence = &g_array_index (finding->evidence, KpEvidence, i);

    kp_json_add_number (json, evidence->name, evidence->value);
  }
  json_builder_end_object (json);
  add_proof (json, findings, finding);
  kp_json_add_text (json, "remedy", finding->remedy);
  kp_json_add_text (json, "command", finding->command);
  kp_json_add_text (json, "trade_off", finding->trade_off);
  json_builder_end_object (json);
}

void
kp_json_add_findings (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (KpFindings) findings = kp_findings_new (selection);

  kp_json_add_text (json, "verdict", kp_verdict_id (findings->verdict));
  kp_json_begin_array (json, "findings");
  for (guint i = 0; i < findings->list->len; i++)
    add_finding (json, findings, g_ptr_array_index (findings->list, i));
  json_builder_end_array (json);
}
