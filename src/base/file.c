#include "src/base/file.h"

#include <fcntl.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"

GBytes *
kp_file_load (const char *path, GError **error)
{
  kp_autofd int fd = open (path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
  GBytes *contents;

  if (fd < 0) {
    kp_fail (error, KP_ERROR_FAILED, "Can't read '%s': %s; %s", path, g_strerror (errno),
             errno == EACCES ? "run kvmprof as its owner, or with sudo" : "check the name");
    return NULL;
  }
  contents = kp_io_read_to_end (fd, KP_FILE_MAX_SIZE, error);
  if (contents == NULL)
    g_prefix_error (error, "%s: ", path);
  return contents;
}

gboolean
kp_file_write (int fd, const void *data, gsize size)
{
  for (gsize done = 0; done < size;) {
    const gssize n_written =
        TEMP_FAILURE_RETRY (write (fd, (const guint8 *) data + done, size - done));

    if (n_written < 0)
      return FALSE;
    done += n_written;
  }
  return TRUE;
}
