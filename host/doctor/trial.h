/* A recording of one VM into memory, made as any other is. */
#pragma once

#include "host/collect/collector.h"
#include "src/profile/profile.h"

typedef struct _KpTrial KpTrial;

/* @duration_ns: 0 to go on until it is ended. */
KpTrial *kp_trial_new (KpVm *vm, const KpCollectOptions *options, guint64 duration_ns,
                       GError **error);
void kp_trial_free (KpTrial *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpTrial, kp_trial_free)

/* Runs the main loop until it has come that far. Fails if it could never start. */
gboolean kp_trial_await (KpTrial *self, KpCollectionPhase phase, GError **error);

void kp_trial_end (KpTrial *self);

/* Waits for its end. Returns: (transfer full) */
KpProfile *kp_trial_finish (KpTrial *self, GError **error);
