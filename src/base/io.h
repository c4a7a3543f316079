/* Waiting on descriptors and reading from them, within limits. A deadline is a time on
 * g_get_monotonic_time()'s clock. */
#pragma once

#include <glib.h>

#define KP_NO_DEADLINE G_MAXINT64

static inline gint64
kp_deadline_after (int timeout_ms)
{
  return g_get_monotonic_time () + timeout_ms * G_TIME_SPAN_MILLISECOND;
}

/* Waits for poll()'s @events. Fails with KP_ERROR_TIMEOUT once the deadline has passed, ready or
 * not, so that a peer which never stops can't outlast it; and with KP_ERROR_NOT_FOUND if the peer
 * has hung up. */
gboolean kp_io_wait (int fd, short events, gint64 deadline_us, GError **error);

/* These two take a non-blocking @fd. Returns: how many bytes came, or 0 on failure or hang-up. */
gsize kp_io_read_some (int fd, void *buffer, gsize size, gint64 deadline_us, GError **error);
gboolean kp_io_write_all (int fd, const void *data, gsize size, gint64 deadline_us, GError **error);

/* Reads a blocking @fd to its end. Fails with KP_ERROR_LIMIT beyond @max_size. */
GBytes *kp_io_read_to_end (int fd, gsize max_size, GError **error);
