/* The files behind a profile's frames, each of which is sought only once. */
#pragma once

#include "src/naming/binary-files.h"

typedef struct _KpBinaries KpBinaries;

/* @origins and @profile's frames must outlive the result. @is_archived: whether the profile came in
 * an archive, so that its paths say nothing about this machine's files. */
KpBinaries *kp_binaries_new (KpSymbolOrigins *origins, const KpProfile *profile,
                             gboolean is_archived);
void kp_binaries_free (KpBinaries *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpBinaries, kp_binaries_free)

/* Returns: (transfer none) (nullable) */
KpBinaryFiles *kp_binaries_get (KpBinaries *self, const KpFrame *frame);

/* Gives @profile a gap if any of them has debug information that could not be used. */
void kp_binaries_note_flaws (const KpBinaries *self, KpProfile *profile);
