#include "host/qemu/process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "host/qemu/proc.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/process-root.h"
#include "src/base/time.h"
#include "src/symbols/elf-copy.h"

#define SMALLEST_PAGE 4096
#define MAX_TOUCHED_PAGES 32

struct _KpProcess {
  pid_t pid;
  KpAddressSpace *space;
  gboolean shares_our_root;
};

/* Takes @path_fd. */
static KpElfFile *
open_if_inode (int path_fd, guint64 wanted)
{
  kp_autofd int found = path_fd;
  guint64 inode = 0;
  kp_autofd int fd = kp_file_reopen_regular (found, &inode);

  return fd >= 0 && kp_inodes_match (inode, wanted) ? kp_elf_file_copy (fd) : NULL;
}

static KpElfFile *
open_vdso (const KpRegion *region)
{
  g_autoptr (GBytes) image = kp_maps_copy_own_vdso (region);

  return kp_elf_file_new (image);
}

KpElfFile *
kp_process_open_region (const KpProcess *self, const KpRegion *region)
{
  g_autofree char *mapped = NULL;
  KpElfFile *file;

  if (g_str_equal (region->path, KP_VDSO_PATH))
    return open_vdso (region);

  /* Only root may follow the first, which survives an upgrade; the last outlives the process. */
  mapped = g_strdup_printf ("/proc/%d/map_files/%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x",
                            self->pid, region->start, region->end);
  file = open_if_inode (open (mapped, O_PATH | O_CLOEXEC), region->inode);
  if (file == NULL)
    file = open_if_inode (kp_process_root_find (self->pid, region->path), region->inode);
  if (file == NULL && self->shares_our_root)
    file = open_if_inode (kp_process_root_find (getpid (), region->path), region->inode);
  return file;
}

static KpCodeFile *
open_region (gpointer self, const KpRegion *region)
{
  return kp_code_file_load (kp_process_open_region (self, region));
}

KpProcess *
kp_process_new (pid_t pid, const KpArch *arch)
{
  KpProcess *self = g_new (KpProcess, 1);

  *self = (KpProcess){ pid, kp_address_space_new (arch, open_region, self),
                       kp_process_root_is_ours (pid) };
  return self;
}

void
kp_process_free (KpProcess *self)
{
  if (self == NULL)
    return;
  kp_address_space_free (self->space);
  g_free (self);
}

KpAddressSpace *
kp_process_get_space (const KpProcess *self)
{
  return self->space;
}

/* A library may be unloaded, overwritten and loaded again, all with one inode. */
static guint64
read_version (const KpProcess *self, const char *path, guint64 inode)
{
  kp_autofd int fd = path != NULL && path[0] == '/' ? kp_process_root_find (self->pid, path) : -1;
  struct statx file;

  if (statx (fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MTIME, &file) != 0 ||
      !kp_inodes_match (file.stx_ino, inode))
    return 0;
  return file.stx_mtime.tv_sec * KP_NS_PER_S + file.stx_mtime.tv_nsec;
}

void
kp_process_map (KpProcess *self, const KpRegion *region)
{
  g_autofree char *path = kp_region_clean_path (region->path);
  KpRegion plain = *region;

  plain.path = path;
  plain.version = read_version (self, path, region->inode);
  kp_address_space_map (self->space, &plain);
}

static void
map_region (gpointer self, const KpRegion *region)
{
  kp_process_map (self, region);
}

gboolean
kp_process_load_maps (KpProcess *self, GError **error)
{
  g_autofree char *maps = kp_proc_read (self->pid, "maps");

  if (maps == NULL)
    return kp_fail (error, KP_ERROR_PERMISSION,
                    "No permission to look into process %d; run kvmprof with sudo", self->pid);
  kp_maps_for_each_code (maps, map_region, self);
  return TRUE;
}

gsize
kp_process_read (const KpProcess *self, guint64 address, void *buffer, gsize size)
{
  const struct iovec ours = { buffer, size };
  const struct iovec theirs = { GSIZE_TO_POINTER (address), size };
  const gssize n_read = process_vm_readv (self->pid, &ours, 1, &theirs, 1, 0);

  return MAX (n_read, 0);
}

void
kp_process_touch_stack (const KpProcess *self, guint64 sp, gint64 size)
{
  const gint64 step = size < 0 ? -SMALLEST_PAGE : SMALLEST_PAGE;
  const gint64 n_pages = MIN (size / step + 1, MAX_TOUCHED_PAGES);
  struct iovec pages[MAX_TOUCHED_PAGES];
  guint8 bytes[MAX_TOUCHED_PAGES];

  /* In this order, the read ends at the stack's guard page. */
  for (gint64 i = 0; i < n_pages; i++)
    pages[i] = (struct iovec){ GSIZE_TO_POINTER (sp + i * step), 1 };
  process_vm_readv (self->pid, &(struct iovec){ bytes, n_pages }, 1, pages, n_pages, 0);
}
