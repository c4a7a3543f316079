#include "kvm/reader/linux/files.h"

#include <elf.h>
#include <string.h>

#include "kvm/reader/cache.h"
#include "kvm/reader/linux/page-cache.h"
#include "kvm/reader/linux/paths.h"
#include "src/base/maps.h"
#include "src/base/time.h"

#define MAX_WEIGHT (48 << 20)
#define LEAST_WEIGHT 8192 /* That bounds their number too. */
#define MAX_OPENS_PER_SAMPLE 64
#define MAX_VDSO_SIZE (16 * KP_PAGE_SIZE)
#define RETRY_NS KP_NS_PER_S

typedef struct {
  KpFiles *owner;
  KpGuestFile id;
  GBytes *vdso; /* (nullable): all of it. */
  KpMapped mapped;
  guint64 retry_ns; /* A later sample tries for its header again; 0 if there is no need. */
} File;

struct _KpFiles {
  KpKernelView *view;
  KpPageCache *pages;
  KpCache *files;
  guint n_opens; /* For this sample. */
};

static void
file_free (gpointer data)
{
  File *file = data;

  kp_sites_free (file->mapped.sites);
  g_bytes_unref (file->vdso);
  g_free (file);
}

static gsize
weigh_file (gconstpointer data)
{
  const File *file = data;

  return LEAST_WEIGHT + (file->vdso != NULL ? g_bytes_get_size (file->vdso) : 0) +
         (file->mapped.sites != NULL ? kp_sites_get_weight (file->mapped.sites) : 0);
}

KpFiles *
kp_files_new (KpKernelView *view)
{
  KpFiles *self = g_new (KpFiles, 1);

  *self =
      (KpFiles){ view, kp_page_cache_new (view), kp_cache_new (MAX_WEIGHT, weigh_file, file_free) };
  return self;
}

void
kp_files_free (KpFiles *self)
{
  if (self == NULL)
    return;
  kp_cache_free (self->files);
  kp_page_cache_free (self->pages);
  g_free (self);
}

void
kp_files_trim (KpFiles *self)
{
  kp_cache_trim (self->files);
  self->n_opens = 0;
}

static const guint8 *
get_file_page (gpointer data, guint64 index)
{
  const File *file = data;

  return kp_page_cache_get (file->owner->pages, &file->id, index);
}

static const guint8 *
get_vdso_page (gpointer data, guint64 index)
{
  const File *file = data;

  return index < g_bytes_get_size (file->vdso) / KP_PAGE_SIZE
             ? (const guint8 *) g_bytes_get_data (file->vdso, NULL) + index * KP_PAGE_SIZE
             : NULL;
}

static void
take_binary (File *file, KpGetPage get_page, guint64 size, const char *path)
{
  kp_sites_free (file->mapped.sites);
  file->mapped =
      (KpMapped){ KP_MAPPED_FILE, kp_sites_new (kp_binary_new (get_page, file, size), path) };
}

/* A JIT may write its code through a file. That file keeps changing, and so is seldom readable.
 * Returns: whether it is settled what the file is. */
static gboolean
read_file (File *file)
{
  const KpKernelView *view = file->owner->view;
  const guint8 *header = get_file_page (file, 0);
  const guint64 inode_gva = kp_peek (view->recent, file->id.cache_gva + view->program->cache_inode);
  g_autofree char *path = NULL;

  if (header != NULL ? memcmp (header, ELFMAG, SELFMAG) != 0
                     : kp_path_is_made_up (view, &file->id)) {
    file->mapped.kind = KP_MAPPED_JIT;
    return TRUE;
  }
  if (header == NULL && file->mapped.sites != NULL)
    return FALSE;
  path = kp_path_read_file (view, &file->id);
  if (path == NULL)
    return FALSE;
  take_binary (file, get_file_page, kp_peek (view->recent, inode_gva + view->lookup->inode_size),
               path);
  return header != NULL;
}

/* Its id has the address of its vdso_image. Returns: likewise. */
static gboolean
read_vdso (File *file)
{
  const KpKernelView *view = file->owner->view;
  const guint64 image_gva = file->id.cache_gva;

  file->vdso = kp_memory_read_bytes (
      view->recent, kp_peek (view->recent, image_gva + view->lookup->image_bytes),
      kp_peek (view->recent, image_gva + view->lookup->image_size), MAX_VDSO_SIZE);
  if (file->vdso != NULL)
    take_binary (file, get_vdso_page, g_bytes_get_size (file->vdso), KP_VDSO_PATH);
  return file->vdso != NULL;
}

/* Only a file's first use in a sample can open it again, so no walk loses its sites. */
static KpMapped
open_with (KpFiles *self, const KpGuestFile *id, gboolean (*read) (File *file))
{
  const KpCacheKey key = { { id->cache_gva, id->stamp, read == read_vdso } };
  const KpMapped unreadable = { KP_MAPPED_UNREADABLE };
  File *file = kp_cache_lookup (self->files, key);

  if (file != NULL && (file->retry_ns == 0 || self->view->sample_ns <= file->retry_ns))
    return file->mapped;
  if (self->n_opens == MAX_OPENS_PER_SAMPLE)
    return file != NULL ? file->mapped : unreadable;

  self->n_opens++;
  if (file == NULL)
    file = kp_cache_add (self->files, key,
                         g_memdup2 (&(File){ self, .mapped = unreadable }, sizeof *file));
  file->id = *id;
  file->retry_ns = read (file) ? 0 : MIN (self->view->sample_ns, G_MAXUINT64 - RETRY_NS) + RETRY_NS;
  return file->mapped;
}

KpMapped
kp_files_open (KpFiles *self, const KpGuestFile *file)
{
  return open_with (self, file, read_file);
}

KpMapped
kp_files_open_vdso (KpFiles *self, guint64 image_gva)
{
  return open_with (self, &(KpGuestFile){ image_gva }, read_vdso);
}
