/* How a rule fills in its finding. */
#pragma once

#include "src/analysis/findings/case.h"

KpFinding *kp_finding_new (const char *id);
void kp_finding_free (KpFinding *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpFinding, kp_finding_free)

void kp_finding_describe (KpFinding *self, guint64 cost_ns, const char *format, ...)
    G_GNUC_PRINTF (3, 4);

/* @name: a literal. */
void kp_finding_add_evidence (KpFinding *self, const char *name, guint64 value);
void kp_finding_prove (KpFinding *self, const KpMatch *match);

/* Gives the count and time of @exits as evidence, and the stack of their costliest place. */
void kp_finding_prove_by_exits (KpFinding *self, const KpCase *vm, const KpExitMatch *exits);

/* Each call adds sentences to the remedy. */
void kp_finding_advise (KpFinding *self, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Each call adds a step to its command. Only what can be undone is offered, and nothing that slows
 * other VMs. Both: (transfer full); they are NULL together where there is no such command. */
void kp_finding_offer (KpFinding *self, char *command, char *undo);
