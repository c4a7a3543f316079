#include "src/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/base/time.h"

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

int
kp_file_reopen_regular (int path_fd, guint64 *inode)
{
  g_autofree char *name = g_strdup_printf ("/proc/self/fd/%d", path_fd);
  struct stat file;

  if (path_fd < 0 || fstat (path_fd, &file) != 0 || !S_ISREG (file.st_mode))
    return -1;
  if (inode != NULL)
    *inode = file.st_ino;
  /* Its owner could hold a lease on it, for which a plain open() waits. */
  return open (name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

guint64
kp_file_get_written_at (int fd)
{
  struct stat file;

  return fstat (fd, &file) == 0 ? kp_timespec_to_ns (&file.st_mtim) : 0;
}

guint64
kp_statx_time_to_ns (struct statx_timestamp time)
{
  return time.tv_sec * KP_NS_PER_S + time.tv_nsec;
}

int
kp_file_open_regular (const char *path, guint64 *inode)
{
  kp_autofd int path_fd = open (path, O_PATH | O_CLOEXEC);

  return kp_file_reopen_regular (path_fd, inode);
}

typedef struct {
  void *start;
  gsize size;
} Mapping;

static void
unmap (gpointer data)
{
  g_autofree Mapping *mapping = data;

  munmap (mapping->start, mapping->size);
}

static GBytes *
map (int fd, gsize size, int protection, int flags)
{
  const Mapping mapping = {
    mmap (NULL, size, protection, MAP_PRIVATE | MAP_NORESERVE | flags, fd, 0), size
  };

  if (mapping.start == MAP_FAILED)
    return NULL;
  return g_bytes_new_with_free_func (mapping.start, size, unmap,
                                     g_memdup2 (&mapping, sizeof mapping));
}

/* GMappedFile would call fstat(), which the guest reader's sandbox forbids. */
GBytes *
kp_file_map (int fd, gboolean is_writable)
{
  const off_t size = lseek (fd, 0, SEEK_END);

  return size > 0 ? map (fd, size, PROT_READ | (is_writable ? PROT_WRITE : 0), 0) : NULL;
}

GBytes *
kp_file_map_zeros (gsize size)
{
  GBytes *zeros = map (-1, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS);

  if (zeros != NULL)
    madvise ((void *) g_bytes_get_data (zeros, NULL), size, MADV_NOHUGEPAGE);
  return zeros;
}

GBytes *
kp_file_load_large (const char *path, gboolean *is_mapped, GError **error)
{
  kp_autofd int fd = kp_file_open_regular (path, NULL);
  GBytes *contents = fd >= 0 ? kp_file_map (fd, TRUE) : NULL;

  if (is_mapped != NULL)
    *is_mapped = contents != NULL;
  return contents != NULL ? contents : kp_file_load (path, error);
}

void
kp_file_release_pages (const void *start, gsize size)
{
  const gsize skipped = GPOINTER_TO_SIZE (start) % getpagesize ();

  madvise ((guint8 *) start - skipped, size / getpagesize () * getpagesize (), MADV_DONTNEED);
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
