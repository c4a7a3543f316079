#include "host/qemu/open-files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host/qemu/proc.h"
#include "src/base/fd.h"
#include "src/base/process-root.h"

/* QEMU locks byte 100 + N for each permission N that it holds, and 200 + N for each that it denies
 * to others. */
#define BYTE_READ 100
#define BYTE_WRITE 101
#define BYTE_NO_READ 200
#define BYTE_NO_RESIZE 203
#define BYTE_LAST 204

#define HEADER_PATIENCE_US G_TIME_SPAN_SECOND
#define HEADER_SIZE (64 << 10)

typedef struct {
  char *link;
  GAsyncQueue *answer;
} Question;

/* Takes @path_fd. Stale attributes will do, and fresh ones would hang on a dead NFS server. */
static gboolean
identify (int path_fd, KpFileId *id)
{
  kp_autofd int fd = path_fd;
  struct statx found;

  if (statx (fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &found) != 0)
    return FALSE;
  *id = S_ISBLK (found.stx_mode)
            ? (KpFileId){ makedev (found.stx_rdev_major, found.stx_rdev_minor) }
            : (KpFileId){ makedev (found.stx_dev_major, found.stx_dev_minor), found.stx_ino };
  return S_ISBLK (found.stx_mode) || S_ISREG (found.stx_mode);
}

static char *
name_link (pid_t pid, int fd)
{
  return g_strdup_printf ("/proc/%d/fd/%d", pid, fd);
}

GArray *
kp_open_files_list (pid_t pid)
{
  g_autoptr (GArray) fds = kp_proc_list_fds (pid);
  GArray *files = g_array_new (FALSE, FALSE, sizeof (KpOpenFile));

  for (guint i = 0; i < fds->len; i++) {
    KpOpenFile file = { g_array_index (fds, int, i) };
    g_autofree char *link = name_link (pid, file.fd);

    if (identify (open (link, O_PATH | O_CLOEXEC), &file.id))
      g_array_append_val (files, file);
  }
  return files;
}

gboolean
kp_open_files_identify (pid_t pid, const char *path, KpFileId *id)
{
  return identify (kp_process_root_find (pid, path), id);
}

char *
kp_open_file_get_path (pid_t pid, int fd)
{
  g_autofree char *link = name_link (pid, fd);

  return g_file_read_link (link, NULL);
}

KpImageUse
kp_open_file_get_use (pid_t pid, int fd)
{
  g_autofree char *name = g_strdup_printf ("fdinfo/%d", fd);
  g_autofree char *info = kp_proc_read (pid, name);
  g_auto (GStrv) lines = g_strsplit (info != NULL ? info : "", "\n", -1);
  KpImageUse use = { FALSE };

  for (char **line = lines; *line != NULL; line++) {
    /* A lock's line ends in "DEVICE:INODE FIRST LAST". */
    char *range = strstr (*line, " OFDLCK ") != NULL ? strchr (strrchr (*line, ':'), ' ') : NULL;
    const guint64 first = range != NULL ? g_ascii_strtoull (range, &range, 10) : 0;
    const guint64 last = range != NULL ? g_ascii_strtoull (range, NULL, 10) : 0;

    if (first < BYTE_READ || last < first || last > BYTE_LAST)
      continue;
    use.is_image = TRUE;
    use.is_written |= first <= BYTE_WRITE && BYTE_WRITE <= last;
    use.is_unfinished |= first <= BYTE_NO_READ && BYTE_NO_READ <= last;
    use.may_have_header |= first <= BYTE_NO_RESIZE && BYTE_NO_RESIZE <= last;
  }
  return use;
}

static gpointer
read_header (gpointer data)
{
  g_autofree Question *question = data;
  kp_autofd int fd = open (question->link, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  char *header = g_malloc (HEADER_SIZE);
  const gssize size = pread (fd, header, HEADER_SIZE, 0);

  g_async_queue_push (question->answer, g_bytes_new_take (header, MAX (size, 0)));
  g_async_queue_unref (question->answer);
  g_free (question->link);
  return NULL;
}

GBytes *
kp_open_file_read_header (pid_t pid, int fd)
{
  g_autoptr (GAsyncQueue) answer = g_async_queue_new_full ((GDestroyNotify) g_bytes_unref);
  const Question question = { name_link (pid, fd), g_async_queue_ref (answer) };

  g_thread_unref (g_thread_new ("header", read_header, g_memdup2 (&question, sizeof question)));
  return g_async_queue_timeout_pop (answer, HEADER_PATIENCE_US);
}

static char *
copy_backing_name (GBytes *header)
{
  gsize size;
  const char *bytes = g_bytes_get_data (header, &size);
  struct {
    char magic[4];
    guint32 version;
    guint64 name_offset;
    guint32 name_length;
  } qcow2;
  guint64 offset;

  if (size < sizeof qcow2 || memcmp (bytes, "QFI\xfb", sizeof qcow2.magic) != 0)
    return NULL;
  memcpy (&qcow2, bytes, sizeof qcow2);
  offset = MIN (GUINT64_FROM_BE (qcow2.name_offset), size);
  return g_strndup (bytes + offset, MIN (GUINT32_FROM_BE (qcow2.name_length), size - offset));
}

gboolean
kp_open_file_find_backing (pid_t pid, int fd, GBytes *header, KpFileId *id)
{
  g_autofree char *own_path = kp_open_file_get_path (pid, fd);
  g_autofree char *folder = g_path_get_dirname (own_path != NULL ? own_path : "");
  g_autofree char *name = copy_backing_name (header);
  g_autofree char *path = NULL;

  if (name == NULL || name[0] == '\0')
    return FALSE;
  path = name[0] == '/' ? g_strdup (name) : g_build_filename (folder, name, NULL);
  return kp_open_files_identify (pid, path, id);
}

/* A longer name that merely ends in this one doesn't count. */
gboolean
kp_open_file_is_named_in (pid_t pid, int fd, GBytes *header)
{
  g_autofree char *path = kp_open_file_get_path (pid, fd);
  g_autofree char *name = g_path_get_basename (path != NULL ? path : "/");
  gsize size;
  const char *start = g_bytes_get_data (header, &size);
  const char *found = size > 0 ? memmem (start, size, name, strlen (name)) : NULL;

  return found != NULL && found > start &&
         (!g_ascii_isgraph (found[-1]) || strchr ("/\"", found[-1]) != NULL);
}
