#include "host/unwinder/binary.h"

#include <fcntl.h>
#include <string.h>
#include <sys/vfs.h>

#include "host/unwinder/jit-file.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/hash.h"
#include "src/base/process-root.h"
#include "src/base/time.h"

/* Linux's headers have this only from 5.17. */
#define FUSE_TYPE 0x65735546

/* A library may be unloaded, overwritten and loaded again, all with one inode. */
typedef struct {
  guint64 inode;
  guint64 device;
  guint64 size;
  guint64 written_at;
  guint32 is_trusted;
  guint32 is_jit_map;
} Identity;

struct _KpBinary {
  Identity identity;
  guint64 number;
  guint n_refs;
  int path_fd; /* O_PATH: closing any other kind would wait for a FUSE server. */
};

/* Sharing begins here, so that many VMs which are found at once take few descriptors. */
static GMutex lock;
static GHashTable *binaries;
static guint64 last_number;

static gboolean
identify (int fd, gboolean is_jit_map, Identity *identity)
{
  struct statfs system;
  struct stat file;

  if (fd < 0 || fstat (fd, &file) != 0 || !S_ISREG (file.st_mode))
    return FALSE;
  /* It grows while it is read, and a guest has a say in its text. */
  if (is_jit_map) {
    *identity = (Identity){ file.st_ino, file.st_dev, .is_jit_map = TRUE };
    return TRUE;
  }
  *identity = (Identity){
    .inode = file.st_ino,
    .device = file.st_dev,
    .size = file.st_size,
    .written_at = kp_timespec_to_ns (&file.st_mtim),
    .is_trusted = (file.st_uid == 0 || file.st_uid == geteuid ()) &&
                  (file.st_mode & (S_IWGRP | S_IWOTH)) == 0 && fstatfs (fd, &system) == 0 &&
                  system.f_type != FUSE_TYPE,
  };
  return TRUE;
}

static gboolean
identities_equal (gconstpointer one, gconstpointer other)
{
  return memcmp (one, other, sizeof (Identity)) == 0;
}

/* Takes @path_fd. */
static KpBinary *
adopt_if_inode (int path_fd, guint64 inode, gboolean is_jit_map)
{
  kp_autofd int fd = path_fd;
  Identity identity;
  KpBinary *self;

  if (!identify (fd, is_jit_map, &identity) || !kp_inodes_match (identity.inode, inode))
    return NULL;

  g_mutex_lock (&lock);
  if (binaries == NULL)
    binaries = g_hash_table_new (kp_hash_u64_key, identities_equal);
  self = g_hash_table_lookup (binaries, &identity);
  if (self == NULL) {
    self = g_new (KpBinary, 1);
    *self = (KpBinary){ identity, ++last_number, 0, kp_steal_fd (&fd) };
    g_hash_table_add (binaries, self);
  }
  self->n_refs++;
  g_mutex_unlock (&lock);
  return self;
}

KpBinary *
kp_binary_find (pid_t pid, gboolean shares_our_root, const KpRegion *region)
{
  g_autofree char *mapped = NULL;
  KpBinary *self;

  if (region->path == NULL || region->path[0] != '/')
    return NULL;

  /* Only root may follow the first, which survives an upgrade; the last outlives the process. */
  mapped = g_strdup_printf ("/proc/%d/map_files/%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x",
                            pid, region->start, region->end);
  self = adopt_if_inode (open (mapped, O_PATH | O_CLOEXEC), region->inode, FALSE);
  if (self == NULL)
    self = adopt_if_inode (kp_process_root_find (pid, region->path), region->inode, FALSE);
  if (self == NULL && shares_our_root)
    self = adopt_if_inode (kp_process_root_find (getpid (), region->path), region->inode, FALSE);
  return self;
}

KpBinary *
kp_binary_find_jit_map (pid_t pid)
{
  guint64 inode = 0;
  const int path_fd = kp_jit_file_find (pid, &inode);

  return adopt_if_inode (path_fd, inode, TRUE);
}

KpBinary *
kp_binary_ref (KpBinary *self)
{
  g_mutex_lock (&lock);
  self->n_refs++;
  g_mutex_unlock (&lock);
  return self;
}

void
kp_binary_unref (KpBinary *self)
{
  gboolean is_last;

  if (self == NULL)
    return;
  g_mutex_lock (&lock);
  is_last = --self->n_refs == 0;
  if (is_last)
    g_hash_table_remove (binaries, self);
  g_mutex_unlock (&lock);
  if (is_last) {
    close (self->path_fd);
    g_free (self);
  }
}

guint64
kp_binary_get_number (const KpBinary *self)
{
  return self->number;
}

gboolean
kp_binary_is_trusted (const KpBinary *self)
{
  return self->identity.is_trusted != 0;
}

int
kp_binary_open (const KpBinary *self)
{
  Identity now;

  return identify (self->path_fd, self->identity.is_jit_map, &now) &&
                 identities_equal (&now, &self->identity)
             ? kp_file_reopen_regular (self->path_fd, NULL)
             : -1;
}
