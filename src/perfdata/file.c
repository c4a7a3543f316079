#include "src/perfdata/file.h"

#include "src/base/file.h"
#include "src/perfdata/counts.h"
#include "src/perfdata/stitcher.h"
#include "src/perfdata/stream.h"

#define MAGIC "PERFILE2"
#define BIG_ENDIAN_MAGIC "2ELIFREP"
#define MAGIC_SIZE 8
#define PIPE_HEADER_SIZE 16
#define N_FEATURES 256
#define MAX_PARTS 4096

typedef struct {
  guint64 offset;
  guint64 size;
} Section;

typedef struct {
  char magic[MAGIC_SIZE];
  guint64 size;
  guint64 attr_size; /* With the Section of its ids. */
  Section attrs;
  Section data;
  Section event_types;
  guint8 features[N_FEATURES / 8];
} FileHeader;

G_STATIC_ASSERT (sizeof (FileHeader) == 104);

gboolean
kp_perf_data_has_magic (GBytes *file)
{
  const KpCursor bytes = kp_cursor_for_bytes (file);

  return kp_cursor_starts_with (&bytes, MAGIC, MAGIC_SIZE) ||
         kp_cursor_starts_with (&bytes, BIG_ENDIAN_MAGIC, MAGIC_SIZE);
}

static gboolean
slice (KpCursor file, Section section, KpCursor *bytes, GError **error)
{
  return kp_cursor_seek (&file, section.offset, error) &&
         kp_cursor_read_slice (&file, section.size, bytes, error);
}

static gboolean
read_events (KpCursor file, const FileHeader *layout, KpPerfHeader *header, GError **error)
{
  KpCursor attrs, attr, ids;
  gsize n_id_bytes = 0;
  Section id_section;

  if (!slice (file, layout->attrs, &attrs, error))
    return FALSE;
  while (kp_cursor_remaining (&attrs) > 0) {
    if (!kp_cursor_read_slice (&attrs, layout->attr_size - sizeof id_section, &attr, error) ||
        !kp_cursor_read_copy (&attrs, &id_section, sizeof id_section, error) ||
        !slice (file, id_section, &ids, error))
      return FALSE;
    n_id_bytes += ids.size;
    if (n_id_bytes > file.size)
      return kp_cursor_fail (&attrs, error, "its events' ids overlap");
    if (!kp_perf_header_add_event (header, attr, ids, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
has_feature (const FileHeader *layout, guint feature)
{
  return (layout->features[feature / 8] >> feature % 8 & 1) != 0;
}

/* Their table follows the data. Returns: FALSE if the file ends too soon. */
static gboolean
read_features (KpCursor file, const FileHeader *layout, KpPerfHeader *header)
{
  KpCursor table = file, bytes;
  Section section;

  if (!kp_cursor_seek (&table, layout->data.offset + layout->data.size, NULL))
    return FALSE;
  for (guint feature = 0; feature < N_FEATURES; feature++) {
    if (!has_feature (layout, feature))
      continue;
    if (!kp_cursor_read_copy (&table, &section, sizeof section, NULL) ||
        !slice (file, section, &bytes, NULL))
      return FALSE;
    kp_perf_header_add_feature (header, feature, bytes);
  }
  return TRUE;
}

static gboolean
find_records (KpCursor file, KpPerfHeader *header, KpCursor *records, gboolean *has_parts,
              KpPerfDamage *damage, GError **error)
{
  KpCursor start = file;
  FileHeader layout;

  if (!kp_cursor_skip (&start, MAGIC_SIZE, error) ||
      !kp_cursor_read_u64 (&start, &layout.size, error))
    return FALSE;
  if (layout.size == PIPE_HEADER_SIZE) {
    *records = start;
    return TRUE;
  }
  start = file;
  if (!kp_cursor_read_copy (&start, &layout, sizeof layout, error) ||
      !read_events (file, &layout, header, error))
    return FALSE;
  *has_parts = has_feature (&layout, KP_PERF_FEATURE_FOLDER);

  /* perf writes the size, and the features, only when it ends in good order. */
  if (layout.data.size > 0 && slice (file, layout.data, records, NULL)) {
    damage->is_unfinished = !read_features (file, &layout, header);
    return TRUE;
  }
  damage->is_unfinished = TRUE;
  *records = file;
  return kp_cursor_seek (records, layout.data.offset, error);
}

static guint
count_parts (const char *folder)
{
  g_autoptr (GDir) listing = g_dir_open (folder, 0, NULL);
  const char *name;
  guint n_parts = 1;
  guint64 number;

  while (listing != NULL && (name = g_dir_read_name (listing)) != NULL)
    if (g_str_has_prefix (name, KP_PERF_FOLDER_HEAD ".") &&
        g_ascii_string_to_unsigned (strchr (name, '.') + 1, 10, 0, G_MAXINT, &number, NULL))
      n_parts = MAX (n_parts, number + 1);
  return n_parts;
}

/* Each of perf's threads wrote bare records to a file of its own: data.0, data.1 and so on.
 * @contents: is given what @parts borrows. */
static gboolean
load_parts (const char *folder, GArray *parts, GPtrArray *contents, GError **error)
{
  const guint n_parts = folder != NULL ? count_parts (folder) : 0;

  if (folder == NULL)
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "it is only the head of a folder that perf record --threads wrote, and the "
                    "samples are in the files beside it; give the whole folder");
  if (n_parts > MAX_PARTS)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "it passes the limit of %d files of samples; record with --threads=numa",
                    MAX_PARTS);
  for (guint i = 0; i < n_parts; i++) {
    g_autofree char *path = g_strdup_printf ("%s/" KP_PERF_FOLDER_HEAD ".%u", folder, i);
    KpPerfPart part;
    GBytes *bytes = kp_file_load_large (path, &part.is_mapped, error);

    if (bytes == NULL) {
      g_prefix_error (error, "a part of it is missing, so copy the whole folder again: ");
      return FALSE;
    }
    g_ptr_array_add (contents, bytes);
    part.records = kp_cursor_for_bytes (bytes);
    g_array_append_val (parts, part);
  }
  return TRUE;
}

static gboolean
read_parts (const GArray *parts, KpPerfHeader *header, KpPerfRecordFunc take, gpointer data,
            KpPerfDamage *damage, GError **error)
{
  g_autoptr (KpPerfStitcher) stitcher = kp_perf_stitcher_new (take, data);
  g_autoptr (KpPerfCounts) counts = kp_perf_counts_new (header, kp_perf_stitcher_take, stitcher);

  if (!kp_perf_stream_read ((const KpPerfPart *) parts->data, parts->len, header,
                            kp_perf_counts_take, counts, damage, error))
    return FALSE;
  kp_perf_stitcher_finish (stitcher);
  return kp_perf_header_get_events (header)->len > 0 ||
         kp_fail (error, KP_ERROR_MALFORMED, "this perf.data describes no event; record it again");
}

gboolean
kp_perf_data_read (KpPerfData file, KpPerfHeader *header, KpPerfRecordFunc take, gpointer data,
                   KpPerfDamage *damage, GError **error)
{
  const KpCursor bytes = kp_cursor_for_bytes (file.bytes);
  g_autoptr (GPtrArray) contents = g_ptr_array_new_with_free_func ((GDestroyNotify) g_bytes_unref);
  g_autoptr (GArray) parts = g_array_new (FALSE, FALSE, sizeof (KpPerfPart));
  KpPerfPart head = { .is_mapped = file.is_mapped };
  gboolean has_parts = FALSE;

  *damage = (KpPerfDamage){ 0 };
  if (!kp_cursor_starts_with (&bytes, MAGIC, MAGIC_SIZE))
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "it is a big-endian machine's perf.data; read it with perf report");
  if (!find_records (bytes, header, &head.records, &has_parts, damage, error)) {
    g_prefix_error (error, "its perf.data header is damaged or cut short, so copy it again: ");
    return FALSE;
  }
  g_array_append_val (parts, head);
  return (!has_parts || load_parts (file.folder, parts, contents, error)) &&
         read_parts (parts, header, take, data, damage, error);
}
