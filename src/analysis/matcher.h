/* Says which of one profile's functions can be compared with another's. An offset means nothing in
 * another build and an address nothing in another run, and neither can be held against a name. */
#pragma once

#include "src/profile/stack-table.h"

typedef struct _KpMatcher KpMatcher;

KpMatcher *kp_matcher_new (const KpStackTable *own, const KpStackTable *other);
void kp_matcher_free (KpMatcher *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpMatcher, kp_matcher_free)

/* Whether @frame is an inlined call, in a file of which the other profile knows none. */
gboolean kp_matcher_lacks_inlining (const KpMatcher *self, const KpFrame *frame);

/* @file: (out) (transfer full) (nullable): what the frame is then counted under; NULL for all the
 * code of its layer that has no file. Returns: FALSE if @frame can't be matched. */
gboolean kp_matcher_matches (const KpMatcher *self, const KpFrame *frame, char **file);
