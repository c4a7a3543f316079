/* Tells the user how to get names for the code that is still without. */
#pragma once

#include "src/naming/system.h"
#include "src/profile/profile.h"

/* Gives @profile a KpAdvice for each file that has a nameless frame. */
void kp_advise_on_names (KpProfile *profile, const KpSystem *system);
