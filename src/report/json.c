#include "src/report/report.h"
#include "src/report/sections.h"

void
kp_json_add_overview_members (JsonBuilder *json, const KpSelection *selection,
                              const KpFindings *findings, KpEventKind view)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const KpThreadShare overall = kp_hotspots_overall (selection, KP_EVENT_CPU);

  kp_json_add_heading (json, selection);
  kp_json_add_number (json, "samples", overall.all.count);
  kp_json_add_number (json, "weight", overall.all.weight_ns);
  kp_json_add_lost (json, selection);
  kp_json_add_layers (json, profile, &overall);
  kp_json_add_threads (json, selection);
  kp_json_add_budget (json, selection);
  kp_json_add_rivals (json, selection);
  kp_json_add_waits (json, selection);
  kp_json_add_exits (json, selection);
  kp_json_add_disks (json, selection);
  kp_json_add_activities (json, selection);
  kp_json_add_submitters (json, selection);
  kp_json_add_network (json, selection);
  kp_json_add_guest_counters (json, selection);
  kp_json_add_findings (json, findings);
  kp_json_add_gaps (json, selection);

  kp_json_add_text (json, "view", kp_report_view_name (view));
  kp_json_add_stacks (json, selection, view);
  kp_json_add_unnamed (json, selection, view);
}

void
kp_report_json (const KpSelection *selection, KpEventKind view, GString *out)
{
  g_autoptr (JsonBuilder) json = kp_json_new ();
  g_autoptr (KpFindings) findings = kp_findings_new (selection);

  kp_json_add_overview_members (json, selection, findings, view);
  kp_json_add_modules (json, selection);
  kp_json_add_processes (json, selection);
  kp_json_add_guest_waits (json, selection);
  kp_json_add_functions (json, selection, view);
  kp_json_finish (json, out);
}
