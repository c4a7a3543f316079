/* What got better or worse between two recordings, in one unit: time lost in each second.
 * Only lost time has a direction. More requests, or more time in a function, may be more work. */
#pragma once

#include "src/analysis/diff.h"

typedef struct {
  char *title; /* Of any bytes, such as "Disk vda: time for each request". */
  KpUnit unit; /* Of the next two. */
  double before;
  double after;
  gboolean is_share; /* They are better shown as shares of a second, as the time budget does. */
  /* Nanoseconds that the later run loses in each second; negative if it gains. A disk's are for the
   * requests of the run that made fewer, so a slower disk is a loss however little it gets done. */
  double loss_ns;
} KpImpact;

/* Returns: (transfer full): KpImpact, largest first, for the changes that are beyond noise.
 * @diff must outlive it. */
GArray *kp_ranking_new (const KpDiff *diff);
