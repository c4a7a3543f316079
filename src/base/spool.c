#include "src/base/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"

#define MAX_HELD_SIZE (8 << 20)

KpSpool
kp_spool_new (gboolean may_spill)
{
  return (KpSpool){ g_byte_array_new (), -1, 0, may_spill };
}

void
kp_spool_clear (KpSpool *self)
{
  g_clear_pointer (&self->bytes, g_byte_array_unref);
  if (self->fd >= 0)
    close (self->fd);
}

static gboolean
spill (KpSpool *self, GError **error)
{
  if (!kp_file_write (self->fd, self->bytes->data, self->bytes->len))
    return kp_fail (error, KP_ERROR_FAILED,
                    "it can't be copied to %s: %s; set TMPDIR to another folder", g_get_tmp_dir (),
                    g_strerror (errno));
  g_byte_array_set_size (self->bytes, 0);
  return TRUE;
}

gboolean
kp_spool_append (KpSpool *self, const void *data, gsize size, GError **error)
{
  g_byte_array_append (self->bytes, data, size);
  self->size += size;
  if (self->bytes->len <= MAX_HELD_SIZE || !self->may_spill)
    return TRUE;
  if (self->fd < 0)
    self->fd = open (g_get_tmp_dir (), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  self->may_spill = self->fd >= 0;
  return !self->may_spill || spill (self, error);
}

GBytes *
kp_spool_finish (KpSpool *self, gboolean *is_mapped, GError **error)
{
  GBytes *contents;

  if (is_mapped != NULL)
    *is_mapped = self->fd >= 0;
  if (self->fd < 0)
    return g_byte_array_free_to_bytes (g_steal_pointer (&self->bytes));
  if (!spill (self, error))
    return NULL;
  contents = kp_file_map (self->fd, TRUE);
  if (contents == NULL)
    kp_fail_errno (error, "its copy cannot be mapped");
  return contents;
}

static GBytes *
spool_pipe (int fd, gboolean *is_mapped, GError **error)
{
  g_auto (KpSpool) self = kp_spool_new (TRUE);
  guint8 buffer[1 << 16];
  gssize n_read;

  while ((n_read = TEMP_FAILURE_RETRY (read (fd, buffer, sizeof buffer))) > 0) {
    if ((gsize) n_read > KP_FILE_MAX_SIZE - self.size) {
      kp_fail (error, KP_ERROR_LIMIT,
               "it is larger than the limit of %u MiB for a pipe; give a file",
               KP_FILE_MAX_SIZE >> 20);
      return NULL;
    }
    if (!kp_spool_append (&self, buffer, n_read, error))
      return NULL;
  }
  if (n_read < 0) {
    kp_fail_errno (error, "it cannot be read");
    return NULL;
  }
  return kp_spool_finish (&self, is_mapped, error);
}

GBytes *
kp_spool_file (const char *path, gboolean *is_mapped, GError **error)
{
  struct stat status;
  const gboolean is_pipe = stat (path, &status) == 0 && S_ISFIFO (status.st_mode);
  kp_autofd int fd = is_pipe ? open (path, O_RDONLY | O_CLOEXEC) : -1;
  GBytes *contents;

  if (fd < 0)
    return kp_file_load_large (path, is_mapped, error);
  contents = spool_pipe (fd, is_mapped, error);
  if (contents == NULL)
    g_prefix_error (error, "%s: ", path);
  return contents;
}
