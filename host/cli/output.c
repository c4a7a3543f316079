#include "host/cli/output.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/figure.h"
#include "src/base/file.h"
#include "src/profile/load.h"
#include "src/record/journal.h"

#define MAX_NAME_LENGTH 100
#define OPEN_FLAGS (O_RDWR | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)

/* The room that is left for others, such as the VMs' images, is a share with a cap. */
#define RESERVE_DIVISOR 20
#define MAX_RESERVE (G_GUINT64_CONSTANT (1) << 30)
/* A disk that is nearly full may be the very fault, so a small file may go into the reserve. */
#define TRIFLE_DIVISOR 100
#define LEAST_WRITE_SIZE (8 << 10)
#define WRITES_AHEAD 4

#define OTHER_FILE "give another file with -o"
#define OTHER_FOLDER "give another folder with -o"
#define OTHER_JOURNAL "give another file with --journal"

static const KpResultKind profile_kind = { "a kvmprof profile", kp_profile_has_magic,
                                           .is_kept = TRUE };

struct _KpOutput {
  char *path;
  const char *remedy; /* For any failure to write it. */
  int fd;             /* The file at @path, locked. */
  GByteArray *early;  /* What was put before the output was begun; NULL from then on. */
  gboolean is_new;    /* We made the file at @path. */
  gboolean keeps_old; /* That file is of a kind that is kept. */
  guint64 size;
  guint64 largest_write;
};

static gboolean
refuse (const char *path, const char *reason, const char *remedy, GError **error)
{
  return kp_fail (error, KP_ERROR_FAILED, "Can't write '%s': %s; %s", path, reason, remedy);
}

static gboolean
fail_to_open (const char *path, const char *remedy, GError **error)
{
  return refuse (path, errno == ELOOP ? "it is a symbolic link" : g_strerror (errno), remedy,
                 error);
}

static guint64
measure (int fd)
{
  struct stat file;

  return fstat (fd, &file) == 0 ? file.st_size : 0;
}

/* QEMU locks its images in the same way. A file system with no locks is let off. */
static gboolean
lock (int fd)
{
  return fcntl (fd, F_OFD_SETLK, &(struct flock){ F_WRLCK }) == 0 ||
         (errno != EAGAIN && errno != EACCES);
}

static int
create (const char *path)
{
  const int fd = open (path, OPEN_FLAGS | O_CREAT | O_EXCL, 0600);

  if (fd >= 0)
    lock (fd);
  return fd;
}

static gboolean
is_empty_or (const KpResultKind *kind, int fd)
{
  g_autoptr (GBytes) contents = kp_file_map (fd, FALSE);

  return contents != NULL ? kind->recognises (contents) : measure (fd) == 0;
}

/* Returns: the file at @path, locked, if a result of @kind may take its place; or else -1. */
static int
claim_old_file (const char *path, const KpResultKind *kind, const char *remedy, GError **error)
{
  g_autofree char *mismatch = g_strconcat ("it exists, and is not ", kind->name, NULL);
  kp_autofd int fd = -1;
  struct stat file;

  /* Even opening a device can set things off. */
  if (lstat (path, &file) == 0 && !S_ISREG (file.st_mode) && !S_ISLNK (file.st_mode))
    refuse (path, "it is not a regular file", remedy, error);
  else if ((fd = open (path, OPEN_FLAGS)) < 0)
    fail_to_open (path, remedy, error);
  else if (!is_empty_or (kind, fd))
    refuse (path, mismatch, remedy, error);
  else if (!lock (fd))
    refuse (path, "another recording or a VM is using it", remedy, error);
  else
    return kp_steal_fd (&fd);
  return -1;
}

/* Takes @fd. */
static KpOutput *
output_new (const char *path, const char *remedy, int fd, gboolean is_new)
{
  KpOutput *self = g_new (KpOutput, 1);

  *self = (KpOutput){ g_strdup (path),     remedy, fd,
                      g_byte_array_new (), is_new, .largest_write = LEAST_WRITE_SIZE };
  return self;
}

static char *
name_backup (const char *path)
{
  return g_strconcat (path, ".old", NULL);
}

static gboolean
check_backup (const char *path, const KpResultKind *kind, GError **error)
{
  g_autofree char *backup = name_backup (path);
  struct stat file;
  kp_autofd int fd = -1;

  return lstat (backup, &file) != 0 || (fd = claim_old_file (backup, kind, OTHER_FILE, error)) >= 0;
}

static KpOutput *
claim (const char *path, const KpResultKind *kind, const char *remedy, GError **error)
{
  int fd = create (path);
  const gboolean is_new = fd >= 0;
  g_autoptr (KpOutput) self = NULL;

  if (fd < 0 && errno == EEXIST)
    fd = claim_old_file (path, kind, remedy, error);
  else if (fd < 0)
    fail_to_open (path, remedy, error);
  if (fd < 0)
    return NULL;
  self = output_new (path, remedy, fd, is_new);
  self->keeps_old = kind->is_kept && measure (fd) > 0;
  return !self->keeps_old || check_backup (path, kind, error) ? g_steal_pointer (&self) : NULL;
}

KpOutput *
kp_output_open (const char *path, GError **error)
{
  return claim (path, &profile_kind, OTHER_FILE, error);
}

KpOutput *
kp_output_open_journal (const char *path, GError **error)
{
  static const KpResultKind journal_kind = { "a journal of kvmprof's", kp_journal_has_magic };

  return claim (path, &journal_kind, OTHER_JOURNAL, error);
}

KpOutput *
kp_output_create_default (const char *folder, const char *vm_name, GError **error)
{
  g_autoptr (GDateTime) now = g_date_time_new_now_local ();
  g_autofree char *time = g_date_time_format (now, "%Y%m%d-%H%M%S");
  g_autofree char *name = g_strndup (vm_name[0] != '\0' ? vm_name : "vm", MAX_NAME_LENGTH);
  const char *remedy = folder != NULL ? OTHER_FOLDER : OTHER_FILE;

  /* The name must be fit to paste into a command, and neither hidden nor like an option. */
  g_strcanon (name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.", '_');
  if (name[0] == '-' || name[0] == '.')
    name[0] = '_';

  for (guint n = 1;; n++) {
    g_autofree char *file = n == 1 ? g_strdup_printf ("%s-%s.kvmprof", name, time)
                                   : g_strdup_printf ("%s-%s-%u.kvmprof", name, time, n);
    g_autofree char *path = g_build_filename (folder != NULL ? folder : "", file, NULL);
    const int fd = create (path);

    if (fd >= 0)
      return output_new (path, remedy, fd, TRUE);
    if (errno != EEXIST) {
      fail_to_open (path, remedy, error);
      return NULL;
    }
  }
}

void
kp_output_free (KpOutput *self)
{
  if (self == NULL)
    return;
  if (self->is_new && self->early != NULL)
    unlink (self->path);
  g_clear_pointer (&self->early, g_byte_array_unref);
  kp_clear_fd (&self->fd);
  g_free (self->path);
  g_free (self);
}

const char *
kp_output_get_path (const KpOutput *self)
{
  return self->path;
}

static gboolean
put_piece (gpointer data, GBytes *piece, guint64 time_ns, GError **error)
{
  KpOutput *self = data;
  gsize size;
  const guint8 *bytes = g_bytes_get_data (piece, &size);

  self->size += size;
  self->largest_write = MAX (self->largest_write, size);
  if (self->early != NULL)
    g_byte_array_append (self->early, bytes, size);
  return self->early != NULL || kp_file_write (self->fd, bytes, size) ||
         kp_fail (error, KP_ERROR_FAILED,
                  "Can't write the profile: %s; it keeps what came before. Free some space, or %s",
                  g_strerror (errno), self->remedy);
}

KpSink
kp_output_get_sink (KpOutput *self)
{
  return (KpSink){ put_piece, self };
}

guint64
kp_output_get_size (const KpOutput *self)
{
  return self->size;
}

static gboolean
check_room_for (const KpOutput *self, guint64 more, GError **error)
{
  g_autofree char *reason = NULL;
  struct statvfs disk;
  guint64 room;

  if (fstatvfs (self->fd, &disk) != 0 || disk.f_blocks == 0)
    return TRUE;
  room = (guint64) disk.f_bavail * disk.f_frsize;
  if (room >= more + MIN ((guint64) disk.f_blocks * disk.f_frsize / RESERVE_DIVISOR, MAX_RESERVE) ||
      kp_output_get_size (self) + more <= room / TRIFLE_DIVISOR)
    return TRUE;
  reason = g_strdup_printf ("its file system has only %s left", kp_figure_bytes (room).text);
  return refuse (self->path, reason, self->remedy, error);
}

gboolean
kp_output_check_room (KpOutput *self, GError **error)
{
  return check_room_for (self, WRITES_AHEAD * self->largest_write, error);
}

static guint
get_sudo_id (const char *variable)
{
  const char *text = g_getenv (variable);
  guint64 id;

  return text != NULL && g_ascii_string_to_unsigned (text, 10, 0, G_MAXUINT, &id, NULL) ? id
                                                                                        : G_MAXUINT;
}

static void
give_to_caller (int fd, const char *path)
{
  if (geteuid () == 0 && fchown (fd, get_sudo_id ("SUDO_UID"), get_sudo_id ("SUDO_GID")) != 0)
    g_debug ("%s stays root's: %s", path, g_strerror (errno));
}

gboolean
kp_output_prepare_folder (const char *folder, GError **error)
{
  const gboolean is_new = mkdir (folder, 0700) == 0;
  kp_autofd int fd =
      is_new || errno == EEXIST
          ? open (folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_new ? O_NOFOLLOW : 0))
          : -1;

  if (fd < 0 || faccessat (fd, ".", W_OK, AT_EACCESS) != 0)
    return kp_fail (error, KP_ERROR_FAILED, "Can't save profiles in '%s': %s; %s", folder,
                    g_strerror (errno),
                    errno == ENOENT ? "make the folder above it first" : OTHER_FOLDER);
  if (is_new)
    give_to_caller (fd, folder);
  return TRUE;
}

/* Whoever owns the old file, has it open or has another link to it could read what follows. */
static gboolean
replace_old_file (KpOutput *self, GError **error)
{
  g_autofree char *backup = name_backup (self->path);
  struct stat old;

  if (self->keeps_old && rename (self->path, backup) != 0)
    return fail_to_open (backup, self->remedy, error);
  if (self->keeps_old || unlink (self->path) == 0) {
    kp_clear_fd (&self->fd);
    self->fd = create (self->path);
    self->is_new = self->fd >= 0;
    return self->is_new || fail_to_open (self->path, self->remedy, error);
  }
  /* It is a mount point, or its folder is read-only. */
  return (fstat (self->fd, &old) == 0 &&
          (old.st_uid == geteuid () || old.st_uid == get_sudo_id ("SUDO_UID")) &&
          ftruncate (self->fd, 0) == 0 && lseek (self->fd, 0, SEEK_SET) == 0) ||
         fail_to_open (self->path, self->remedy, error);
}

gboolean
kp_output_begin (KpOutput *self, GError **error)
{
  g_autoptr (GByteArray) early = NULL;

  if (kp_output_is_begun (self))
    return TRUE;
  if (!self->is_new && !replace_old_file (self, error))
    return FALSE;

  /* Some filesystems have no modes or owners, and the result is still wanted there. */
  fchmod (self->fd, 0600);
  if (self->is_new)
    give_to_caller (self->fd, self->path);

  early = g_steal_pointer (&self->early);
  if (kp_file_write (self->fd, early->data, early->len))
    return TRUE;
  self->early = g_steal_pointer (&early);
  return fail_to_open (self->path, self->remedy, error);
}

void
kp_output_start_over (KpOutput *self)
{
  g_byte_array_set_size (self->early, 0);
  self->size = 0;
}

gboolean
kp_output_is_begun (const KpOutput *self)
{
  return self->early == NULL;
}

GBytes *
kp_output_read_back (const KpOutput *self, GError **error)
{
  GBytes *file = kp_file_map (self->fd, FALSE);

  if (file == NULL)
    kp_fail_errno (error, "Can't read '%s' back", self->path);
  return file;
}

static gboolean
write_to_stdout (const GString *text, gboolean goes_on, GError **error)
{
  if (kp_file_write (STDOUT_FILENO, text->str, text->len) || (errno == EPIPE && goes_on))
    return TRUE;
  /* A program such as head(1) has seen enough, so end quietly, as other filters do. */
  if (errno == EPIPE && signal (SIGPIPE, SIG_DFL) != SIG_ERR)
    (void) raise (SIGPIPE);
  return kp_fail_errno (error, "Can't write to standard output");
}

gboolean
kp_output_offer (const GString *text, GError **error)
{
  return write_to_stdout (text, TRUE, error);
}

gboolean
kp_output_print (const GString *text, GError **error)
{
  return write_to_stdout (text, FALSE, error);
}

gboolean
kp_output_is_stdout (const char *path)
{
  return path == NULL || g_str_equal (path, "-") || g_str_equal (path, "/dev/stdout");
}

gboolean
kp_output_write (const char *path, const KpResultKind *kind, const GString *text, GError **error)
{
  g_autoptr (KpOutput) self = NULL;

  if (kp_output_is_stdout (path))
    return kp_output_print (text, error);
  self = claim (path, kind, OTHER_FILE, error);
  return self != NULL && check_room_for (self, text->len, error) && kp_output_begin (self, error) &&
         (kp_file_write (self->fd, text->str, text->len) || fail_to_open (path, OTHER_FILE, error));
}
