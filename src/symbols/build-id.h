/* Build IDs from raw ELF notes, as in /sys/kernel/notes. */
#pragma once

#include <glib.h>

/* @notes: little-endian and untrusted.
 * Returns: (transfer full) (nullable): the GNU build ID among them, as lower-case hex. */
char *kp_build_id_from_notes (const void *notes, gsize size);
