/* Makes a profile of its own out of the end of another. */
#pragma once

#include "src/profile/profile.h"

/* Writes at most the last @length_ns of @profile to the empty file @fd. The reader's gaps are left
 * out, since they tell of another file. */
gboolean kp_excerpt_write (const KpProfile *profile, guint64 length_ns, int fd, GError **error);
