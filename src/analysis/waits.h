/* Harmful waiting, by who waited and on what. Idle waiting is left out. */
#pragma once

#include "src/analysis/activity.h"
#include "src/analysis/hotspots.h"

typedef struct {
  const KpThread *thread; /* The first, of several namesakes. */
  const KpWaitCause *cause;
  KpAmount amount;
  KpStackId heaviest_stack;
} KpWaitShare;

/* Returns: (transfer full) (nullable): KpWaitShare, longest first; NULL if none was measured. */
GArray *kp_waits_measure (const KpSelection *selection);
