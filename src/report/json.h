/* The JSON reports' members, which the page embeds too. */
#pragma once

#include "src/analysis/diff.h"
#include "src/report/json-builder.h"

/* All but the functions. */
void kp_json_add_overview_members (JsonBuilder *json, const KpSelection *selection,
                                   KpEventKind view);

void kp_json_add_diff_members (JsonBuilder *json, const KpDiff *diff);
