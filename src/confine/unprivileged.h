/* Runs work that must find and parse files which others chose, in a forked child that can only
 * read; see kp_sandbox_enter_read_only(). */
#pragma once

#include <glib.h>

/* It has a copy of the caller's memory but none of its threads, so it must use no thread pool, main
 * context or connection. Standard error is its only stream. Returns: NULL with @error. */
typedef GBytes *(*KpUnprivilegedFunc) (gpointer data, GError **error);

/* @kept_fd: the one other descriptor that stays open in the child, or -1.
 * @deadline_us: when the child is killed; on g_get_monotonic_time()'s clock.
 * Returns: (transfer full) (nullable): what @func returned, which deserves no more trust than what
 * it parsed; or NULL with its error, or with how the child failed. */
GBytes *kp_unprivileged_run (KpUnprivilegedFunc func, gpointer data, int kept_fd,
                             gint64 deadline_us, GError **error);
