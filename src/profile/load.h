/* Reads a profile file. Whatever is sound is read; damage and a missing end become gaps. */
#pragma once

#include "src/profile/profile.h"

gboolean kp_profile_has_magic (GBytes *file);

/* Messages are written to follow the file's name and a colon.
 * Returns: (transfer full) */
KpProfile *kp_profile_load (GBytes *file, GError **error);
