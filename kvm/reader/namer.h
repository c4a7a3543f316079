/* Keeps a guest kernel's symbols in the reader: chooses their source, tries again while an agent
 * may yet start, and reports the facts and gaps that result. */
#pragma once

#include "kvm/reader/messages.h"
#include "src/symbols/kallsyms.h"

typedef struct _KpNamer KpNamer;

/* Reads the user's files, and fails if they are unfit; it does not yet ask the guest.
 * The arguments must outlive it. */
KpNamer *kp_namer_new (const KpReaderConfig *config, KpLink *samples, KpLink *broker,
                       GError **error);
void kp_namer_free (KpNamer *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpNamer, kp_namer_free)

/* Asks the guest, if there are no symbols yet and a try is due; that may take a while.
 * Returns: (transfer none) (nullable): the symbols. */
const KpKallsyms *kp_namer_update (KpNamer *self);

/* Notes the innermost frame of a guest kernel sample, to judge how well the symbols fit. */
void kp_namer_count (KpNamer *self, const KpFrame *leaf);

/* Reports what could not be known before the end. */
void kp_namer_finish (KpNamer *self);
