/* How the CPU time divides among a guest's processes, and within each among its functions. A
 * process has the host's time for its exits too. Idle time is left out. */
#pragma once

#include "src/analysis/hotspots.h"

typedef struct {
  const KpFunction *function;
  KpAmount self;
} KpProcessFunction;

typedef struct {
  KpProcess process; /* For several namesakes, only what they have in common. */
  guint n_processes;
  KpAmount all;
  KpAmount user; /* These three divide it, by the leaf's layer. */
  KpAmount kernel;
  KpAmount host;
  GArray *functions; /* KpProcessFunction, heaviest first. */
} KpProcessShare;

/* Returns: (transfer full): KpProcessShare, heaviest first. */
GArray *kp_processes_measure (const KpSelection *selection, gboolean merge_namesakes);

/* Returns: the time in the guest's code for which no process is known, not even the idle task. */
KpAmount kp_processes_sum_unknown (const KpSelection *selection);
