#include "host/cli/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"

#define MAX_NAME_LENGTH 100
#define OPEN_FLAGS (O_RDWR | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)

struct _KpOutput {
  char *path;
  int fd;
  gboolean is_unused; /* Made by us, and still empty. */
};

static gboolean
fail_to_open (const char *path, GError **error)
{
  return kp_fail (error, KP_ERROR_FAILED, "Can't write '%s': %s; give another file with -o", path,
                  errno == ELOOP ? "it is a symbolic link" : g_strerror (errno));
}

static KpOutput *
output_new (const char *path, int fd, gboolean is_unused)
{
  KpOutput *self = g_new (KpOutput, 1);

  *self = (KpOutput){ g_strdup (path), fd, is_unused };
  return self;
}

KpOutput *
kp_output_open (const char *path, GError **error)
{
  kp_autofd int fd = open (path, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
  const gboolean is_new = fd >= 0;
  struct stat file;

  if (fd < 0 && errno == EEXIST)
    fd = open (path, OPEN_FLAGS);
  if (fd < 0 || fstat (fd, &file) != 0) {
    fail_to_open (path, error);
    return NULL;
  }
  if (!S_ISREG (file.st_mode)) {
    kp_fail (error, KP_ERROR_FAILED, "Can't write '%s': it is not a regular file; give one with -o",
             path);
    return NULL;
  }
  return output_new (path, kp_steal_fd (&fd), is_new);
}

KpOutput *
kp_output_create_default (const char *vm_name, const char *extension, GError **error)
{
  g_autoptr (GDateTime) now = g_date_time_new_now_local ();
  g_autofree char *time = g_date_time_format (now, "%Y%m%d-%H%M%S");
  g_autofree char *name = g_strndup (vm_name[0] != '\0' ? vm_name : "vm", MAX_NAME_LENGTH);

  /* The name must be fit to paste into a command, and neither hidden nor like an option. */
  g_strcanon (name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.", '_');
  if (name[0] == '-' || name[0] == '.')
    name[0] = '_';

  for (guint n = 1;; n++) {
    g_autofree char *path = n == 1 ? g_strdup_printf ("%s-%s.%s", name, time, extension)
                                   : g_strdup_printf ("%s-%s-%u.%s", name, time, n, extension);
    const int fd = open (path, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);

    if (fd >= 0)
      return output_new (path, fd, TRUE);
    if (errno != EEXIST) {
      fail_to_open (path, error);
      return NULL;
    }
  }
}

void
kp_output_free (KpOutput *self)
{
  if (self == NULL)
    return;
  if (self->is_unused)
    unlink (self->path);
  kp_clear_fd (&self->fd);
  g_free (self->path);
  g_free (self);
}

const char *
kp_output_get_path (const KpOutput *self)
{
  return self->path;
}

int
kp_output_get_fd (const KpOutput *self)
{
  return self->fd;
}

static guint
get_sudo_id (const char *variable)
{
  const char *text = g_getenv (variable);
  guint64 id;

  return text != NULL && g_ascii_string_to_unsigned (text, 10, 0, G_MAXUINT, &id, NULL) ? id
                                                                                        : G_MAXUINT;
}

/* Whoever owns the old file, has it open or has another link to it could read what follows. The
 * descriptor keeps its number, since the recorder has it by now. */
static gboolean
replace_old_file (KpOutput *self)
{
  kp_autofd int fd = -1;
  struct stat old;

  if (unlink (self->path) == 0) {
    fd = open (self->path, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);
    self->is_unused = fd >= 0;
    return fd >= 0 && dup3 (fd, self->fd, O_CLOEXEC) >= 0;
  }
  /* It is a mount point, or its folder is read-only. */
  return fstat (self->fd, &old) == 0 &&
         (old.st_uid == geteuid () || old.st_uid == get_sudo_id ("SUDO_UID")) &&
         ftruncate (self->fd, 0) == 0;
}

gboolean
kp_output_begin (KpOutput *self, GError **error)
{
  if (!self->is_unused && !replace_old_file (self))
    return fail_to_open (self->path, error);

  /* Some filesystems have no modes or owners, and the result is still wanted there. */
  fchmod (self->fd, 0600);
  if (self->is_unused && geteuid () == 0 &&
      fchown (self->fd, get_sudo_id ("SUDO_UID"), get_sudo_id ("SUDO_GID")) != 0)
    g_debug ("%s stays root's: %s", self->path, g_strerror (errno));
  self->is_unused = FALSE;
  return TRUE;
}

GBytes *
kp_output_read_back (const KpOutput *self, GError **error)
{
  lseek (self->fd, 0, SEEK_SET);
  return kp_io_read_to_end (self->fd, KP_FILE_MAX_SIZE, error);
}

static gboolean
print (const GString *text, GError **error)
{
  if (kp_file_write (STDOUT_FILENO, text->str, text->len))
    return TRUE;
  /* A reader such as head(1) has seen enough, so end quietly, as other filters do. */
  if (errno == EPIPE && signal (SIGPIPE, SIG_DFL) != SIG_ERR)
    (void) raise (SIGPIPE);
  return kp_fail_errno (error, "Can't write to standard output");
}

gboolean
kp_output_write (const char *path, const GString *text, GError **error)
{
  g_autoptr (KpOutput) self = NULL;

  if (path == NULL || g_str_equal (path, "-") || g_str_equal (path, "/dev/stdout"))
    return print (text, error);
  self = kp_output_open (path, error);
  return self != NULL && kp_output_begin (self, error) &&
         (kp_file_write (self->fd, text->str, text->len) || fail_to_open (path, error));
}
