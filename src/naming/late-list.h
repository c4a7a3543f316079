/* Names kernel frames from a symbol list that the user gave only after the recording. */
#pragma once

#include "src/naming/origins.h"
#include "src/profile/profile.h"

/* Returns: (transfer none) (nullable): the user's list for @layer, if it fits the nameless frames
 * of @profile. If it doesn't, @profile gains a gap that says so. */
const KpKallsyms *kp_late_list_choose (KpProfile *profile, const KpSymbolOrigins *origins,
                                       KpLayer layer);

/* Returns: whether @frame has been given a name, which lives as long as @list. */
gboolean kp_late_list_name (const KpKallsyms *list, KpFrame *frame);
