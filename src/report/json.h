/* The JSON reports' members, which the page embeds too. */
#pragma once

#include "src/analysis/diff.h"
#include "src/report/json-builder.h"

/* json.c: all but the functions. */
void kp_json_add_overview_members (JsonBuilder *json, const KpSelection *selection,
                                   KpEventKind view);

/* duration_ns and range. */
void kp_json_add_range (JsonBuilder *json, const KpSelection *selection);

/* json-schedule.c */
void kp_json_add_budget (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_waits (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_exits (JsonBuilder *json, const KpSelection *selection);

/* json-disks.c */
void kp_json_add_disks (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_submitters (JsonBuilder *json, const KpSelection *selection);

/* json-findings.c: verdict and findings[]. */
void kp_json_add_findings (JsonBuilder *json, const KpSelection *selection);

/* diff-json.c */
void kp_json_add_diff_members (JsonBuilder *json, const KpDiff *diff);
