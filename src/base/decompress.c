#include "src/base/decompress.h"

#include <archive.h>
#include <zlib.h>

#include "src/base/cursor.h"
#include "src/base/file.h"
#include "src/base/spool.h"

#define READ_SIZE (1 << 20)
#define RELEASE_SIZE (4 << 20)
#define GZIP_TRAILER_SIZE 8

typedef struct archive Archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Archive, archive_read_free)

typedef struct {
  KpCursor input;
  int code;
  const char *name;
} Layer;

/* A libarchive that was built without one of these warns, and would run a program in its place. */
static gboolean
support_filters (Archive *archive)
{
  return archive_read_support_filter_gzip (archive) == ARCHIVE_OK &&
         archive_read_support_filter_xz (archive) == ARCHIVE_OK &&
         archive_read_support_filter_zstd (archive) == ARCHIVE_OK &&
         archive_read_support_filter_bzip2 (archive) == ARCHIVE_OK &&
         archive_read_support_filter_lz4 (archive) == ARCHIVE_OK &&
         archive_read_support_filter_lzma (archive) == ARCHIVE_OK;
}

static la_ssize_t
feed_until_recognised (Archive *archive, void *data, const void **byte)
{
  Layer *layer = data;

  *byte = layer->input.data + layer->input.offset;
  return archive_filter_code (archive, 0) == ARCHIVE_FILTER_NONE &&
         kp_cursor_skip (&layer->input, 1, NULL);
}

static int
note_filter (Archive *archive, void *data)
{
  Layer *layer = data;

  layer->code = archive_filter_code (archive, 0);
  layer->name = archive_filter_name (archive, 0);
  return ARCHIVE_OK;
}

/* Left to itself, libarchive unpacks layer within layer, and a few hundred bytes of those can keep
 * it busy for days with no output to set a limit on. So it is stopped once it knows the first. */
static Layer
find_outer_layer (GBytes *bytes)
{
  Archive *archive = archive_read_new ();
  Layer layer = { kp_cursor_for_bytes (bytes), ARCHIVE_FILTER_NONE };

  if (layer.input.size > 0 && support_filters (archive))
    archive_read_open (archive, &layer, NULL, feed_until_recognised, note_filter);
  archive_read_free (archive);
  return layer;
}

const char *
kp_compression_get_name (GBytes *bytes)
{
  const Layer layer = find_outer_layer (bytes);

  return layer.code != ARCHIVE_FILTER_NONE ? layer.name : NULL;
}

static gboolean
fail_damaged (const Layer *layer, GError **error)
{
  return kp_fail (error, KP_ERROR_MALFORMED,
                  "its %s data is damaged or cut short; copy the file again", layer->name);
}

static gboolean
unpack (Archive *archive, const Layer *layer, gsize max_size, gboolean may_release, KpSpool *spool,
        GError **error)
{
  struct archive_entry *entry;
  const void *block;
  la_int64_t offset;
  gsize size;
  int result;

  /* A stream that fails at once is opened as an empty one, and leaves only a message. */
  if (archive_read_append_filter (archive, layer->code) != ARCHIVE_OK ||
      archive_read_support_format_raw (archive) != ARCHIVE_OK ||
      archive_read_support_format_empty (archive) != ARCHIVE_OK ||
      archive_read_open_memory2 (archive, layer->input.data, layer->input.size, READ_SIZE) !=
          ARCHIVE_OK ||
      archive_error_string (archive) != NULL)
    return fail_damaged (layer, error);

  result = archive_read_next_header (archive, &entry);
  while (result == ARCHIVE_OK &&
         (result = archive_read_data_block (archive, &block, &size, &offset)) == ARCHIVE_OK) {
    if (size > max_size - spool->size)
      return kp_fail (error, KP_ERROR_LIMIT, "it unpacks to more than the limit of %zu MiB",
                      (max_size + 1) >> 20);
    if (may_release && (spool->size + size) / RELEASE_SIZE > spool->size / RELEASE_SIZE)
      kp_file_release_pages (layer->input.data, layer->input.size);
    if (!kp_spool_append (spool, block, size, error))
      return FALSE;
  }
  return result == ARCHIVE_EOF || fail_damaged (layer, error);
}

/* libarchive skips gzip's checksum, and a changed digit in a symbol list gives a wrong name. Of
 * several gzip files that were joined, this checks the last. */
static gboolean
has_right_checksum (KpCursor packed, gsize packed_end, KpCursor plain)
{
  guint32 checksum, size;

  return kp_cursor_seek (&packed, packed_end - GZIP_TRAILER_SIZE, NULL) &&
         kp_cursor_read_u32 (&packed, &checksum, NULL) &&
         kp_cursor_read_u32 (&packed, &size, NULL) && size <= plain.size &&
         crc32_z (0, plain.data + plain.size - size, size) == checksum;
}

/* @is_mapped: (nullable): NULL to unpack into memory. */
static GBytes *
decompress (GBytes *bytes, gsize max_size, gboolean *is_mapped, GError **error)
{
  const Layer layer = find_outer_layer (bytes);
  g_autoptr (Archive) archive = archive_read_new ();
  g_auto (KpSpool) spool = kp_spool_new (is_mapped != NULL);
  g_autoptr (GBytes) plain = NULL;

  if (layer.code == ARCHIVE_FILTER_NONE)
    return g_bytes_ref (bytes);
  if (!unpack (archive, &layer, MIN (max_size, G_MAXINT32), is_mapped != NULL && *is_mapped, &spool,
               error) ||
      (plain = kp_spool_finish (&spool, is_mapped, error)) == NULL)
    return NULL;
  if (layer.code == ARCHIVE_FILTER_GZIP &&
      !has_right_checksum (layer.input, archive_filter_bytes (archive, -1),
                           kp_cursor_for_bytes (plain))) {
    fail_damaged (&layer, error);
    return NULL;
  }
  return g_steal_pointer (&plain);
}

GBytes *
kp_decompress (GBytes *bytes, gsize max_size, GError **error)
{
  return decompress (bytes, max_size, NULL, error);
}

GBytes *
kp_decompress_large (GBytes *bytes, gboolean *is_mapped, GError **error)
{
  return decompress (bytes, KP_FILE_MAX_SIZE, is_mapped, error);
}
