/* Functions by their time with callees. A run of calls that all have about the same time is one
 * chain, since listing each of them would only repeat one figure. */
#pragma once

#include "src/analysis/selection.h"

typedef struct {
  const KpFunction *outermost; /* These two have names, if any function in it has. */
  const KpFunction *innermost;
  guint64 weight_ns; /* Of the outermost. */
} KpChain;

/* Leaves out idle time, and the functions that are commonplace.
 * Returns: (transfer full): KpChain, heaviest first; those that tie are in the order of their
 * calls. */
GArray *kp_chains_measure (const KpSelection *selection, KpEventKind view);
