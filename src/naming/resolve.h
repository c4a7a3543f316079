/* Improves a profile with the files that are at hand when it is read. */
#pragma once

#include "src/naming/origins.h"
#include "src/profile/profile.h"

typedef enum {
  KP_RESOLVE_NAMES,   /* For nameless frames only, which is quick. */
  KP_RESOLVE_INLINES, /* Source lines too, and a frame for each inlined call. */
} KpResolveDepth;

/* Renumbers @profile's frames and stacks. What stays nameless gets advice. */
void kp_profile_resolve (KpProfile *profile, KpSymbolOrigins *origins, KpResolveDepth depth);
