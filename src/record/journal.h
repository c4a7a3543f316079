/* One VM's inputs in a file, for tests and bug reports. No promise covers its format. */
#pragma once

#include "src/profile/sink.h"
#include "src/record/input.h"

typedef struct _KpJournal KpJournal;

KpJournal *kp_journal_new (KpSink sink);
void kp_journal_free (KpJournal *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpJournal, kp_journal_free)

/* Inputs reach the sink at each mark, and at the end. */
gboolean kp_journal_add (KpJournal *self, const KpInput *input, GError **error);

gboolean kp_journal_has_magic (GBytes *file);

/* Feeds the inputs in @file, even if its recorder was killed. Errors are clauses. */
gboolean kp_journal_replay (GBytes *file, KpFeed feed, GError **error);
