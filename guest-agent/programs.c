#include "guest-agent/programs.h"

#include <string.h>
#include <sys/stat.h>

#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/maps.h"
#include "src/symbols/elf-copy.h"
#include "src/symbols/elf-symbols.h"
#include "src/symbols/elf-unwind-index.h"

#define MAX_KEPT_FILES 64
#define MAX_NAME_LENGTH 4000

typedef struct {
  KpElfFile *elf;
  KpElfSymbols *symbols;
} File;

typedef struct {
  guint64 address;
  KpRegion region;
  char *path;
} Search;

/* The two channels have a thread each. */
G_LOCK_DEFINE_STATIC (files);
static GHashTable *files; /* What identifies a file's contents, to a File. */

static void
file_free (gpointer data)
{
  File *file = data;

  kp_elf_symbols_free (file->symbols);
  kp_elf_file_unref (file->elf);
  g_free (file);
}

/* @elf: (transfer full) (nullable) */
static const File *
keep_file (const char *key, KpElfFile *elf)
{
  g_autoptr (KpElfFile) debug = NULL;
  File *file;

  if (elf == NULL)
    return NULL;
  if (g_hash_table_size (files) == MAX_KEPT_FILES)
    g_hash_table_remove_all (files);
  debug = kp_elf_file_copy_debug_file (elf);
  file = g_new (File, 1);
  *file = (File){ elf, kp_elf_symbols_load (elf, debug) };
  g_hash_table_insert (files, g_strdup (key), file);
  return file;
}

/* map_files leads to the very file that is mapped, also in a container or after an upgrade. */
static const File *
get_file (guint32 pid, const Search *search)
{
  g_autofree char *link =
      g_strdup_printf ("/proc/%u/map_files/%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x", pid,
                       search->region.start, search->region.end);
  kp_autofd int fd = kp_file_open_regular (link, NULL);
  g_autofree char *key = NULL;
  const File *file;
  struct stat status;

  if (g_str_equal (search->path, KP_VDSO_PATH) && search->region.start > G_MAXUINT32) {
    g_autoptr (GBytes) binary = kp_maps_copy_own_vdso ();

    file = g_hash_table_lookup (files, KP_VDSO_PATH);
    return file != NULL ? file : keep_file (KP_VDSO_PATH, kp_elf_file_new (binary));
  }
  if (fd < 0 || fstat (fd, &status) != 0)
    return NULL;
  key = g_strdup_printf ("%ju %ju %jd.%ld", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino,
                         (intmax_t) status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  file = g_hash_table_lookup (files, key);
  return file != NULL ? file : keep_file (key, kp_elf_file_copy (fd));
}

static void
check_region (gpointer data, const KpRegion *region)
{
  Search *search = data;

  if (search->address >= region->start && search->address < region->end && search->path == NULL) {
    search->region = *region;
    search->path = kp_region_clean_path (region->path);
  }
}

static char *
read_process_file (guint32 pid, const char *name)
{
  g_autofree char *path = g_strdup_printf ("/proc/%u/%s", pid, name);
  char *text = NULL;

  g_file_get_contents (path, &text, NULL, NULL);
  return text;
}

/* A process that has gone may have left its number to another, or run another program. */
static gboolean
is_still_called (guint32 pid, const char *name)
{
  g_autofree char *line = read_process_file (pid, "comm");
  g_autofree char *expected = g_strconcat (name, "\n", NULL);

  return g_strcmp0 (line, expected) == 0;
}

static KpElfFunction
find_function (const File *file, guint64 address)
{
  const KpElfFunction *named = kp_elf_symbols_lookup (file->symbols, address);
  const KpUnwindIndex index = kp_unwind_index_read (file->elf);
  guint64 start, next;

  if (named != NULL && strlen (named->name) <= MAX_NAME_LENGTH)
    return *named;
  if (kp_unwind_index_find (&index, address, &start, &next) && next != G_MAXUINT64 &&
      kp_elf_symbols_lookup (file->symbols, start) == NULL)
    return (KpElfFunction){ NULL, start, next - start };
  return (KpElfFunction){ NULL, address, 1 };
}

static void
describe_place (GByteArray *out, guint32 pid, const char *process, guint64 address)
{
  g_autofree char *maps = read_process_file (pid, "maps");
  Search search = { address };
  const File *file = NULL;
  KpElfFunction function;
  guint64 file_address;

  if (maps != NULL && is_still_called (pid, process))
    kp_maps_for_each_code (maps, check_region, &search);
  if (search.path != NULL)
    file = get_file (pid, &search);
  if (file == NULL ||
      !kp_elf_file_place_code (file->elf, address - search.region.start + search.region.file_offset,
                               &file_address)) {
    kp_encode_string (out, NULL);
  } else {
    function = find_function (file, file_address);
    kp_encode_string (out, search.path);
    kp_encode_string (out, kp_elf_file_get_build_id (file->elf));
    kp_encode_string (out, function.name);
    kp_encode_u64 (out, file_address);
    kp_encode_u64 (out, function.start);
    kp_encode_u64 (out, function.size);
  }
  g_free (search.path);
}

gboolean
kp_programs_write_places (KpReply *reply, KpCursor request, GError **error)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();

  while (kp_cursor_remaining (&request) > 0) {
    const char *process;
    guint64 address;
    guint32 pid;

    if (!kp_cursor_read_u32 (&request, &pid, error) ||
        !kp_cursor_read_string (&request, &process, error) ||
        !kp_cursor_read_u64 (&request, &address, error))
      return FALSE;
    G_LOCK (files);
    if (files == NULL)
      files = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, file_free);
    describe_place (out, pid, process, address);
    G_UNLOCK (files);
  }
  return kp_reply_write (reply, out->data, out->len, error);
}
