/* What a selection lacks of what happened. Left untold, a loss reads as a gain. */
#pragma once

#include "src/analysis/selection.h"

/* Returns: (transfer full) (nullable): the whole VM's lost records by label, with their causes. */
char *kp_losses_count (const KpSelection *selection);

/* Returns: (transfer full) (nullable): one line on the identities that are broken. */
char *kp_losses_check_sums (const KpSelection *selection);

/* For the outputs that have no place of their own for gaps.
 * Returns: (transfer full): a sentence for each loss, and for each file that wasn't used. */
GStrv kp_losses_describe (const KpSelection *selection);

typedef struct {
  double scale; /* What makes up for the samples that were lost, if they were like the rest. */
  double unplaced_ns; /* The weight that may belong to any function. */
} KpShortfall;

KpShortfall kp_losses_measure (const KpSelection *selection, KpEventKind view);
