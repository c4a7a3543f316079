/* The questions that the rules about the network share. */
#pragma once

#include "src/analysis/findings/case.h"

/* An interface costs enough to be worth a finding from this share of the recording. */
#define KP_LEAST_NET_PERCENT 20

gboolean kp_nic_has_fact (const KpNicUse *self, const char *key, const char *value);

/* Whether QEMU's main loop moves its packets. */
gboolean kp_nic_runs_on_main_loop (const KpNicUse *self);

/* Returns: the network's stacks on the threads that move @nic's packets. Where interfaces share the
 * main loop, the one with the most packets answers for it. */
KpMatch kp_case_match_nic (const KpCase *self, const KpNicUse *nic);

/* Returns: that of the thread among those which had least time to spare; with no thread if none is
 * known. @queue: (out): the one that it serves. */
KpBudget kp_case_find_mover (const KpCase *self, const KpNicUse *nic, guint *queue);

/* Gives its packets and bytes as evidence. */
void kp_finding_add_traffic (KpFinding *self, const KpNicUse *nic);
