/* Makes the figures of a profile without KP_FACT_SUMS add up, as its chunks stream by. Its counters
 * are sound, so all else is held to them. Any other profile passes through untouched. */
#pragma once

#include "src/profile/fold.h"

typedef struct _KpMigration KpMigration;

/* @profile must have its facts. */
KpMigration *kp_migration_new (KpProfile *profile, KpFold *fold);
void kp_migration_free (KpMigration *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpMigration, kp_migration_free)

void kp_migration_begin_chunk (KpMigration *self, KpSpan span);
void kp_migration_add_event (KpMigration *self, const KpEvent *event);
void kp_migration_add_tally (KpMigration *self, const KpTally *tally);

/* Passes on what is still held. */
void kp_migration_finish (KpMigration *self);
