/* The output formats of a comparison. */
#pragma once

#include "src/analysis/diff.h"

void kp_report_diff_text (const KpDiff *diff, GString *out);
void kp_report_diff_json (const KpDiff *diff, GString *out);
void kp_report_diff_html (const KpDiff *diff, GString *out);
