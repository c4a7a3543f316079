/* Reads the small text files of /proc, /sys and cgroups. Any may be missing. */
#pragma once

#include <glib.h>

/* Returns: (transfer full) (nullable): the file @name in @folder, without its last newline. */
char *kp_kernel_file_read (const char *folder, const char *name);

/* Finds the line of @text (nullable) that starts with @key and a colon or a space.
 * Returns: (transfer full) (nullable): the rest of that line. */
char *kp_kernel_file_get_field (const char *text, const char *key);

/* Returns: the number that the field starts with, or 0. */
guint64 kp_kernel_file_get_number (const char *text, const char *key);
