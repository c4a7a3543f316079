#include "src/perfdata/binaries.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/time.h"
#include "src/perfdata/jitdump.h"
#include "src/symbols/build-id.h"
#include "src/symbols/source-map.h"

struct _KpPerfBinaries {
  const KpPerfHeader *header;
  const KpPerfKernel *kernel;
  guint64 written_at;
  KpFinder *finder;
  guint n_unchecked;
};

KpPerfBinaries *
kp_perf_binaries_new (const KpPerfHeader *header, const KpPerfKernel *kernel, guint64 written_at,
                      KpFinder *finder)
{
  KpPerfBinaries *self = g_new (KpPerfBinaries, 1);

  *self = (KpPerfBinaries){ header, kernel, written_at, finder };
  return self;
}

void
kp_perf_binaries_free (KpPerfBinaries *self)
{
  g_free (self);
}

const char *
kp_perf_binaries_find_build_id (const KpPerfBinaries *self, const char *path)
{
  return kp_perf_header_find_build_id (self->header, FALSE,
                                       g_str_equal (path, KP_VDSO_PATH) ? "[vdso]" : path);
}

static gboolean
is_recorded_file (const KpPerfBinaries *self, const KpRegion *region, int fd)
{
  struct stat file;

  return kp_perf_header_is_of_this_host (self->header) && fstat (fd, &file) == 0 &&
         file.st_ino == region->inode &&
         (self->written_at == 0 || kp_timespec_to_ns (&file.st_ctim) <= self->written_at);
}

/* --symfs may lead straight back to this machine's own file, and then says nothing for it. */
static gboolean
is_at_own_path (const KpRegion *region, int fd)
{
  struct stat own, found;

  return stat (region->path, &own) == 0 && fstat (fd, &found) == 0 && own.st_dev == found.st_dev &&
         own.st_ino == found.st_ino;
}

/* A pipe and an unfinished file have no build IDs. Whatever is at the path may be another build, so
 * it takes the same inode, unchanged since, or the user's word. */
static KpElfFile *
open_under_root (KpPerfBinaries *self, const KpRegion *region, const char *root)
{
  g_autofree char *path = g_strconcat (root, region->path, NULL);
  kp_autofd int fd = region->path[0] == '/' ? kp_file_open_regular (path, NULL) : -1;
  const gboolean needs_proof =
      root[0] == '\0' || (region->inode != 0 && kp_perf_header_is_of_this_host (self->header) &&
                          is_at_own_path (region, fd));

  if (fd < 0 || (needs_proof && !is_recorded_file (self, region, fd)))
    return NULL;
  return kp_elf_file_new_for_fd (fd);
}

/* perf notes no ID for a library that holds only callers, and --symfs may hold only debug files. */
static KpElfFile *
open_without_build_id (KpPerfBinaries *self, const KpRegion *region)
{
  const char *root = kp_finder_get_root (self->finder);
  KpElfFile *file = open_under_root (self, region, root);

  return file != NULL || root[0] == '\0' ? file : open_under_root (self, region, "");
}

/* A distribution may build one release several times, so without a build ID it takes this boot. */
static gboolean
is_of_running_kernel (const KpPerfBinaries *self)
{
  const char *recorded = kp_perf_kernel_get_build_id (self->kernel);
  g_autofree char *running = kp_build_id_from_notes_file ("/sys/kernel/notes");
  struct utsname host;

  if (recorded != NULL && running != NULL)
    return kp_build_ids_match (running, recorded);
  return kp_perf_header_is_of_this_host (self->header) && uname (&host) == 0 &&
         g_strcmp0 (kp_perf_header_get_text (self->header, KP_PERF_FEATURE_RELEASE),
                    host.release) == 0 &&
         (self->written_at == 0 || self->written_at > kp_get_booted_at ());
}

/* The vDSO is no file, but part of the kernel. @build_id: (nullable) */
static KpElfFile *
copy_own_vdso (const KpPerfBinaries *self, const char *build_id)
{
  g_autoptr (GBytes) bytes = kp_maps_copy_own_vdso ();
  g_autoptr (KpElfFile) vdso = kp_elf_file_new (bytes);

  if (vdso == NULL ||
      !(build_id != NULL ? kp_build_ids_match (kp_elf_file_get_build_id (vdso), build_id)
                         : is_of_running_kernel (self)))
    return NULL;
  return g_steal_pointer (&vdso);
}

/* A mapping with an inode is as the kernel made it, and has no build ID of its own. */
static gboolean
fits (const KpElfFile *file, const KpRegion *region)
{
  return region->inode == 0 || kp_path_is_injected_code (region->path) ||
         kp_elf_file_could_be_mapped (file, region->file_offset, region->start, region->end);
}

static KpElfFile *
find_file (gpointer data, const KpRegion *region)
{
  KpPerfBinaries *self = data;
  const char *build_id = region->build_id != NULL
                             ? region->build_id
                             : kp_perf_binaries_find_build_id (self, region->path);
  g_autoptr (KpElfFile) file =
      g_str_equal (region->path, KP_VDSO_PATH) ? copy_own_vdso (self, build_id) : NULL;

  if (file == NULL)
    file = build_id != NULL ? kp_finder_find_program (self->finder, region->path, build_id, TRUE)
                            : open_without_build_id (self, region);
  if (file == NULL || !fits (file, region))
    return NULL;
  self->n_unchecked += build_id == NULL;
  return g_steal_pointer (&file);
}

KpCodeFile *
kp_perf_binaries_open (gpointer data, const KpRegion *region)
{
  KpPerfBinaries *self = data;
  KpElfFile *file = find_file (self, region);
  g_autoptr (KpElfFile) debug = NULL;

  if (file == NULL)
    return NULL;
  /* The only unwind tables may be in there. */
  if (!kp_elf_file_has_dwarf (file))
    debug = kp_finder_find_debug_file (self->finder, file, region->path,
                                       kp_elf_file_get_build_id (file));
  return kp_code_file_new (file, debug);
}

guint
kp_perf_binaries_count_unchecked (const KpPerfBinaries *self)
{
  return self->n_unchecked;
}
