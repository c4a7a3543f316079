/* The questions that the rules about the inside of a guest share. */
#pragma once

#include "src/analysis/findings/case.h"

/* How their remedies begin. */
#define KP_FOR_THE_OWNER "For the guest's owner: "

/* Whether samples of its tasks tell of most of the time, and of a guest that was running. In one
 * that stands still, each task seems to wait for ever. */
gboolean kp_case_sees_tasks (const KpCase *self);

/* Whether its kernel spins in a panic or a lockup, which is no work and lets nothing else run. */
gboolean kp_case_is_locked_up (const KpCase *self);

/* Returns: how many tasks there were on average, if they waited for @time_ns in all. */
double kp_case_count_tasks (const KpCase *self, guint64 time_ns);

/* Returns: (nullable): the namesakes that had to wait longest for @kind. */
const KpProcessWaits *kp_case_find_waiter (const KpCase *self, KpWaitKind kind);

/* Returns: (transfer none): the name of @total's process. */
const char *kp_stack_total_name_process (const KpStackTotal *total);

/* Returns: the imposed waits for @kind. @name: (nullable): only those of processes called so. */
KpMatch kp_case_match_guest_waits (const KpCase *self, KpWaitKind kind, const char *name);

/* Ranks @self no higher than the findings so far that may have made it.
 * @causes: (nullable): their ids, which NULL ends; with no list, any but a mere side effect. */
void kp_finding_follow_causes (KpFinding *self, const KpCase *vm, const char *const *causes);
