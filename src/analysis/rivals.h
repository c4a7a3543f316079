/* Who had the host's CPUs while a VM's threads were waiting for one. */
#pragma once

#include "src/analysis/selection.h"

typedef enum {
  KP_PARTY_OTHERS,
  KP_PARTY_OWN,
  KP_PARTY_PROFILER,
  KP_N_PARTIES,
} KpParty;

typedef struct {
  KpParty party;
  const char *name; /* Of a task or a VM; or words for a party, or for all the small tasks. */
  gboolean is_vm;
  guint64 time_ns; /* That the VM's threads waited behind it. */
} KpRival;

/* Only the filter on time applies. Returns: (transfer full): KpRival, worst first. */
GArray *kp_rivals_measure (const KpSelection *selection);
