/* Runs work that must open files which others chose, and so can't be put in the sandbox, in a
 * forked child without privileges: as the user who ran sudo, or else as nobody. */
#pragma once

#include <glib.h>

/* It has a copy of the caller's memory but none of its threads, so it must use no thread pool, main
 * context or connection. Standard error is its only stream. Returns: FALSE with @error. */
typedef gboolean (*KpUnprivilegedFunc) (gpointer data, GByteArray *out, GError **error);

/* @kept_fd: the one other descriptor that stays open in the child, or -1.
 * @deadline_us: when the child is killed; on g_get_monotonic_time()'s clock.
 * Returns: (transfer full) (nullable): what @func appended, which deserves no more trust than what
 * it parsed; or NULL with its error, or with how the child failed. */
GBytes *kp_unprivileged_run (KpUnprivilegedFunc func, gpointer data, int kept_fd,
                             gint64 deadline_us, GError **error);
