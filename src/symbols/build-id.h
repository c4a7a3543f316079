/* Build IDs, which tell one build of a file from every other. */
#pragma once

#include <glib.h>

/* How many hex digits perf keeps. It cuts off the rest, and may pad a short ID with zeros. */
#define KP_BUILD_ID_PERF_LENGTH 40

/* @notes: raw ELF notes, as in /sys/kernel/notes; little-endian and untrusted.
 * Returns: (transfer full) (nullable): the GNU build ID among them, as lower-case hex. */
char *kp_build_id_from_notes (const void *notes, gsize size);
char *kp_build_id_from_notes_file (const char *path);

/* Whether @text (nullable) is one, and so is safe to put into a path, an address or a command. */
gboolean kp_build_id_is_valid (const char *text);

/* Whether both are known and the same. @wanted may be as perf keeps it. */
gboolean kp_build_ids_match (const char *of_file, const char *wanted);

/* Returns: (transfer full) (nullable): where its debug file would be installed under @root. */
char *kp_build_id_locate_debug_file (const char *root, const char *build_id);
