/* How rules take the VM's stalls upon themselves. One that none takes is an unexplained loss. */
#pragma once

#include "src/analysis/findings/case.h"

typedef gboolean (*KpStallTest) (const KpCase *vm, const KpStall *stall, gconstpointer data);

/* It lasts until its rule returns. */
typedef struct {
  const KpStall *longest; /* NULL if there was none. */
  guint count;
  guint64 time_ns;
  GPtrArray *all; /* KpStall pointers. */
} KpStallSum;

/* These account for stalls that no rule ahead has. Returns: those. */
KpStallSum kp_case_explain_stalls_if (KpCase *self, KpStallTest test, gconstpointer data);
KpStallSum kp_case_explain_stalls (KpCase *self, KpStallCause cause);

/* Returns: (nullable): one that isn't accounted for yet. */
const KpStall *kp_case_find_stall (const KpCase *self, KpStallCause cause);

/* Returns: (transfer full): such as "for 6.5 s from 19.0 s on, because of a frozen cgroup". */
char *kp_case_tell_of_stalls (const KpCase *self, const KpStallSum *stalls);

/* Returns: the waits of vCPUs that were stopped, frozen or paused. */
KpMatch kp_case_match_stops (const KpCase *self);

/* Returns: the vCPUs' other waits, apart from idling. */
KpMatch kp_case_match_blocked_vcpus (const KpCase *self);

/* Returns: the stacks of @stalls, in the view of the longest. */
KpMatch kp_case_match_stalls (const KpCase *self, const KpStallSum *stalls);

/* Gives their count and time as evidence, and their stacks as the proof. */
void kp_finding_prove_by_stalls (KpFinding *self, const KpCase *vm, const KpStallSum *stalls);
