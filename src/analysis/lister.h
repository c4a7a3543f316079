/* Finds the listings of a profile's functions: in its archive, or else in their files. */
#pragma once

#include "src/analysis/listing.h"

typedef struct _KpLister KpLister;

/* Returns: (transfer full): an empty table for KpListings, each under its own frame. */
GHashTable *kp_listing_table_new (void);

/* @profile must have been resolved to KP_RESOLVE_NAMES, and must outlive the result, as must
 * @origins. @archived: (transfer full) (nullable): the listings, if it came in an archive. */
KpLister *kp_lister_new (const KpProfile *profile, KpSymbolOrigins *origins, GHashTable *archived);
void kp_lister_free (KpLister *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpLister, kp_lister_free)

/* Returns: (transfer none): a KpFrame of each function that is in any stack. */
const GPtrArray *kp_lister_get_functions (const KpLister *self);

/* @frame: a frame of code in one of the profile's stacks. Returns: (transfer full) */
KpListing *kp_lister_list (KpLister *self, const KpFrame *frame);
