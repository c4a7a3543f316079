/* Improves a profile with the files that are at hand when it is read. */
#pragma once

#include "src/naming/names.h"
#include "src/naming/origins.h"

/* Searches the files for @profile's frames. It gains only gaps until the result is applied to it.
 * @archived: (nullable): what an earlier search found. The files then only fill in what that lacks.
 * Returns: (transfer full) */
KpNames *kp_names_seek (KpProfile *profile, KpSymbolOrigins *origins, KpResolveDepth depth,
                        const KpNames *archived);

/* Seeks and applies the names of a profile that came in no archive. */
void kp_profile_resolve (KpProfile *profile, KpSymbolOrigins *origins, KpResolveDepth depth);
