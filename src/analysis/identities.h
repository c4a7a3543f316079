/* The sums that every profile must satisfy, which docs/formats.md lists. */
#pragma once

#include "src/analysis/selection.h"

/* Checks all threads over @selection's time, allowing only for rounding.
 * Returns: (transfer full): a sentence, with no full stop, for each identity that is broken. */
GStrv kp_identities_check (const KpSelection *selection);
