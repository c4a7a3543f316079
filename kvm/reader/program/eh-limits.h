/* Keeps from libdw the entries of .eh_frame that would cost it too much. It allocates for every
 * register up to the highest that is named, and copies them all for each remembered state. */
#pragma once

#include "src/base/cursor.h"

/* Whether both, from their lengths on, are whole and of a kind that compilers write. */
gboolean kp_eh_is_within_limits (KpCursor cie, KpCursor fde);
