/* Holds a file's drafts until they are withdrawn, or can no longer be. */
#pragma once

#include "src/profile/migrate.h"

typedef struct _KpDrafts KpDrafts;

/* Those that come to count go to @next. */
KpDrafts *kp_drafts_new (KpMigration *next);
void kp_drafts_free (KpDrafts *self);

void kp_drafts_add_event (KpDrafts *self, guint64 id, const KpEvent *event);
void kp_drafts_add_tally (KpDrafts *self, guint64 id, const KpTally *tally);
void kp_drafts_withdraw (KpDrafts *self, guint64 id);

/* Notes that the file has come to @time_ns. With G_MAXUINT64, all that are left count. */
void kp_drafts_advance (KpDrafts *self, guint64 time_ns);
