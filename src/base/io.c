#include "src/base/io.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "src/base/error.h"

#define READ_SIZE 65536

static gboolean
fail_hung_up (GError **error)
{
  return kp_fail (error, KP_ERROR_NOT_FOUND, "the connection was closed");
}

gboolean
kp_io_wait (int fd, short events, gint64 deadline_us, GError **error)
{
  for (;;) {
    const gint64 left_us = deadline_us - g_get_monotonic_time ();
    struct pollfd entry = { .fd = fd, .events = events };

    if (left_us <= 0)
      return kp_fail (error, KP_ERROR_TIMEOUT, "no answer came in time");
    if (poll (&entry, 1, (int) MIN (left_us / G_TIME_SPAN_MILLISECOND + 1, G_MAXINT)) < 0 &&
        errno != EINTR)
      return kp_fail_errno (error, "cannot wait for an answer");
    if (entry.revents & events)
      return TRUE;
    if (entry.revents != 0)
      return fail_hung_up (error);
  }
}

static gboolean
may_try_again (GError **error)
{
  if (errno == EAGAIN || errno == EINTR)
    return TRUE;
  if (errno == EPIPE || errno == ECONNRESET)
    return fail_hung_up (error);
  return kp_fail_errno (error, "the connection failed");
}

gsize
kp_io_read_some (int fd, void *buffer, gsize size, gint64 deadline_us, GError **error)
{
  while (kp_io_wait (fd, POLLIN, deadline_us, error)) {
    const gssize n_read = read (fd, buffer, size);

    if (n_read > 0)
      return n_read;
    if (n_read == 0)
      return fail_hung_up (error);
    if (!may_try_again (error))
      break;
  }
  return 0;
}

gboolean
kp_io_write_all (int fd, const void *data, gsize size, gint64 deadline_us, GError **error)
{
  for (gsize done = 0; done < size;) {
    gssize n_written;

    if (!kp_io_wait (fd, POLLOUT, deadline_us, error))
      return FALSE;
    n_written = write (fd, (const guint8 *) data + done, size - done);
    if (n_written >= 0)
      done += n_written;
    else if (!may_try_again (error))
      return FALSE;
  }
  return TRUE;
}

GBytes *
kp_io_read_to_end (int fd, gsize max_size, GError **error)
{
  g_autoptr (GByteArray) contents = g_byte_array_new ();
  guint8 buffer[READ_SIZE];
  gssize n_read;

  while ((n_read = TEMP_FAILURE_RETRY (read (fd, buffer, sizeof buffer))) > 0) {
    if ((gsize) n_read > max_size - contents->len) {
      kp_fail (error, KP_ERROR_LIMIT, "it is larger than the limit of %zu KiB", max_size / 1024);
      return NULL;
    }
    g_byte_array_append (contents, buffer, n_read);
  }
  if (n_read < 0) {
    kp_fail_errno (error, "it cannot be read");
    return NULL;
  }
  return g_byte_array_free_to_bytes (g_steal_pointer (&contents));
}
