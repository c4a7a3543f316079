/* The findings' part of the JSON report. */
#pragma once

#include "src/analysis/selection.h"
#include "src/report/json-builder.h"

/* Adds verdict and findings[]. */
void kp_json_add_findings (JsonBuilder *json, const KpSelection *selection);
