/* Whole files, on blocking descriptors. */
#pragma once

#include <glib.h>

#define KP_FILE_MAX_SIZE (2U << 30)

/* Also for pipes, and for /proc, whose files claim to be empty. Errors name @path. */
GBytes *kp_file_load (const char *path, GError **error);

/* Returns: FALSE and errno, unless all was written. */
gboolean kp_file_write (int fd, const void *data, gsize size);
