#include "src/perfdata/replacements.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/base/time.h"
#include "src/perfdata/jitdump.h"

#define MAX_FILES 65536
#define MAX_LISTED_FILES 3

/* File times are only as fine as the kernel's tick. */
#define CLOCK_SLACK_NS (20 * KP_NS_PER_MS)

/* A container has other inodes at the host's paths too, so another inode counts only if it is new.
 * The allowance is wide, since copying a perf.data makes it look younger. */
#define NEW_FOR_NS (24 * 3600 * KP_NS_PER_S)

typedef struct {
  char *path;
  guint64 inode;
  guint64 mapped_ns; /* 0 if that was before the recording began. */
  gboolean was_replaced;
} File;

struct _KpPerfReplacements {
  GHashTable *files;
  GPtrArray *in_order;
};

static guint
hash_file (gconstpointer file)
{
  return g_str_hash (((const File *) file)->path) ^ ((const File *) file)->inode;
}

static gboolean
files_equal (gconstpointer left, gconstpointer right)
{
  const File *a = left, *b = right;

  return a->inode == b->inode && g_str_equal (a->path, b->path);
}

static void
file_free (gpointer file)
{
  g_free (((File *) file)->path);
  g_free (file);
}

KpPerfReplacements *
kp_perf_replacements_new (void)
{
  KpPerfReplacements *self = g_new (KpPerfReplacements, 1);

  *self = (KpPerfReplacements){ g_hash_table_new (hash_file, files_equal),
                                g_ptr_array_new_with_free_func (file_free) };
  return self;
}

void
kp_perf_replacements_free (KpPerfReplacements *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->files);
  g_ptr_array_unref (self->in_order);
  g_free (self);
}

static const File *
find (const KpPerfReplacements *self, const KpPerfRecord *map)
{
  return g_hash_table_lookup (self->files, &(File){ (char *) map->map.path, map->map.inode });
}

/* A mapping that carries its own build ID has no inode, and needs no check. */
void
kp_perf_replacements_note (KpPerfReplacements *self, const KpPerfRecord *map)
{
  File *file;

  if (map->map.inode == 0 || map->map.path[0] != '/' || self->in_order->len == MAX_FILES ||
      find (self, map) != NULL)
    return;
  /* These are always written after the time of their mappings. */
  if (kp_path_is_jitdump (map->map.path) || kp_path_is_injected_code (map->map.path))
    return;
  file = g_new (File, 1);
  *file = (File){ g_strdup (map->map.path), map->map.inode, map->time_ns };
  g_ptr_array_add (self->in_order, file);
  g_hash_table_add (self->files, file);
}

static gboolean
was_replaced (const File *file, guint64 mapped_at, guint64 written_at)
{
  struct statx now;
  guint64 born_at, modified_at;

  if (statx (AT_FDCWD, file->path, 0, STATX_BASIC_STATS | STATX_BTIME, &now) != 0)
    return FALSE;
  modified_at = kp_statx_time_to_ns (now.stx_mtime);
  born_at = now.stx_mask & STATX_BTIME ? kp_statx_time_to_ns (now.stx_btime) : modified_at;
  /* What came after the recording is not what perf read. */
  if (born_at > written_at)
    return FALSE;
  if (!kp_inodes_match (now.stx_ino, file->inode))
    return (modified_at <= written_at ? kp_statx_time_to_ns (now.stx_ctime) : born_at) +
               NEW_FOR_NS >
           mapped_at;
  return MAX (born_at, modified_at <= written_at ? modified_at : 0) > mapped_at + CLOCK_SLACK_NS;
}

/* perf's clock counts from this boot, unless the file is of another. Either way its first record
 * came after the file was made, and its last before the file was done.
 * Returns: the time of the first record, since 1970. */
static guint64
date_start (guint64 first_ns, guint64 last_ns, const KpPerfData *data)
{
  const guint64 latest = data->written_at - MIN (data->written_at, last_ns - first_ns);

  return MIN (MAX (kp_get_booted_at () + first_ns, data->created_at), latest);
}

gboolean
kp_perf_replacements_judge (KpPerfReplacements *self, guint64 first_ns, guint64 last_ns,
                            const KpPerfData *data)
{
  const guint64 started_at = date_start (first_ns, last_ns, data);
  gboolean has_any = FALSE;

  for (guint i = 0; i < self->in_order->len; i++) {
    File *file = g_ptr_array_index (self->in_order, i);
    const guint64 mapped_at = started_at + (MAX (file->mapped_ns, first_ns) - first_ns);

    file->was_replaced = was_replaced (file, mapped_at, data->written_at);
    has_any |= file->was_replaced;
  }
  return has_any;
}

gboolean
kp_perf_replacements_contain (const KpPerfReplacements *self, const KpPerfRecord *map)
{
  const File *file = find (self, map);

  return file != NULL && file->was_replaced;
}

void
kp_perf_replacements_describe (const KpPerfReplacements *self, KpProfile *profile)
{
  g_autoptr (GString) list = g_string_new (NULL);
  guint n_replaced = 0;

  for (guint i = 0; i < self->in_order->len; i++) {
    const File *file = g_ptr_array_index (self->in_order, i);

    if (file->was_replaced && n_replaced++ < MAX_LISTED_FILES)
      g_string_append_printf (list, "%s%s", list->len > 0 ? ", " : "", file->path);
  }
  if (n_replaced > MAX_LISTED_FILES)
    g_string_append_printf (list, " and %u more", n_replaced - MAX_LISTED_FILES);
  if (n_replaced > 0)
    kp_profile_set_gap_printf (
        profile, "file-replaced", "Record with --buildid-mmap",
        "Code has no names, as its file was replaced while perf recorded: %s", list->str);
}
