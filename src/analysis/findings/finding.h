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

/* Gives the stacks that hold its cost. */
void kp_finding_prove (KpFinding *self, KpMatch match);

/* For a cost that is mostly that of requests, which queued behind the @work_ns of @match. */
void kp_finding_prove_by_work (KpFinding *self, KpMatch match, guint64 work_ns);

/* Adds up its proof, and drops one that holds too little to be a proof. */
void kp_finding_weigh_proof (KpFinding *self, const KpSelection *selection);

/* Gives the count and time of @exits as evidence, and their stacks as the proof. */
void kp_finding_prove_by_exits (KpFinding *self, const KpCase *vm, const KpExitMatch *exits);

/* Each call adds sentences to the remedy. */
void kp_finding_advise (KpFinding *self, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Each call adds a step to its command. Only what can be undone is offered, and nothing that slows
 * other VMs. Both: (transfer full); they are NULL together where there is no such command. */
void kp_finding_offer (KpFinding *self, char *command, char *undo);
