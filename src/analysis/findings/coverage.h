/* What a verdict rests on, and what it doesn't. */
#pragma once

#include "src/analysis/findings/case.h"

/* Returns: (transfer full): a KpCheck for each. */
GArray *kp_coverage_list (const KpCase *vm);
