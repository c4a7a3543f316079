#include "src/perfdata/file.h"

#include "src/perfdata/stream.h"

#define MAGIC "PERFILE2"
#define BIG_ENDIAN_MAGIC "2ELIFREP"
#define MAGIC_SIZE 8
#define PIPE_HEADER_SIZE 16
#define N_FEATURES 256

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

/* Their table follows the data. Returns: FALSE if the file ends too soon. */
static gboolean
read_features (KpCursor file, const FileHeader *layout, KpPerfHeader *header)
{
  KpCursor table = file, bytes;
  Section section;

  if (!kp_cursor_seek (&table, layout->data.offset + layout->data.size, NULL))
    return FALSE;
  for (guint feature = 0; feature < N_FEATURES; feature++) {
    if ((layout->features[feature / 8] >> feature % 8 & 1) == 0)
      continue;
    if (!kp_cursor_read_copy (&table, &section, sizeof section, NULL) ||
        !slice (file, section, &bytes, NULL))
      return FALSE;
    kp_perf_header_add_feature (header, feature, bytes);
  }
  return TRUE;
}

static gboolean
find_records (KpCursor file, KpPerfHeader *header, KpCursor *records, KpPerfDamage *damage,
              GError **error)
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

  /* perf writes the size, and the features, only when it ends in good order. */
  if (layout.data.size > 0 && slice (file, layout.data, records, NULL)) {
    damage->is_unfinished = !read_features (file, &layout, header);
    return TRUE;
  }
  damage->is_unfinished = TRUE;
  *records = file;
  return kp_cursor_seek (records, layout.data.offset, error);
}

gboolean
kp_perf_data_read (KpPerfData file, KpPerfHeader *header, KpPerfRecordFunc take, gpointer data,
                   KpPerfDamage *damage, GError **error)
{
  const KpCursor bytes = kp_cursor_for_bytes (file.bytes);
  KpCursor records;

  *damage = (KpPerfDamage){ 0 };
  if (!kp_cursor_starts_with (&bytes, MAGIC, MAGIC_SIZE))
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "it is a big-endian machine's perf.data; read it with perf report");
  if (!find_records (bytes, header, &records, damage, error)) {
    g_prefix_error (error, "its perf.data header is damaged or cut short, so copy it again: ");
    return FALSE;
  }
  if (!kp_perf_stream_read (records, file.is_mapped, header, take, data, damage, error))
    return FALSE;
  return kp_perf_header_get_events (header)->len > 0 ||
         kp_fail (error, KP_ERROR_MALFORMED, "this perf.data describes no event; record it again");
}
