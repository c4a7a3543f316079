/* The JSON report's members for disk I/O. */
#pragma once

#include "src/analysis/selection.h"
#include "src/report/json-builder.h"

void kp_json_add_disks (JsonBuilder *json, const KpSelection *selection);
void kp_json_add_submitters (JsonBuilder *json, const KpSelection *selection);
