/* Makes a profile of its own out of the end of another. */
#pragma once

#include "src/profile/profile.h"
#include "src/profile/sink.h"

/* Writes at most the last @length_ns of @profile to @sink. The gaps of its loading are left
 * out, since they tell of another file. */
gboolean kp_excerpt_write (const KpProfile *profile, guint64 length_ns, KpSink sink,
                           GError **error);
