/* The members of the JSON report that tell where threads' time went. */
#pragma once

#include "src/analysis/selection.h"
#include "src/report/json-builder.h"

void kp_json_add_budget (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_waits (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_exits (JsonBuilder *json, const KpSelection *selection);
