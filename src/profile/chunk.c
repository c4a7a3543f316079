#include "src/profile/chunk.h"

#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "src/base/encode.h"

#define COMPRESSION_LEVEL 3

static const guint8 sync_marker[8] = { 0xc3, 'K', 'P', 'c', 'h', 'n', 'k', 0x1a };

static guint32
checksum (const guint8 *bytes, gsize size)
{
  return crc32_z (0, bytes, size);
}

void
kp_chunk_append (GByteArray *file, guint32 type, guint32 flags, const GByteArray *payload)
{
  const gsize bound = ZSTD_compressBound (payload->len);
  g_autofree guint8 *stored = g_malloc (bound);
  const gsize size = ZSTD_compress (stored, bound, payload->data, payload->len, COMPRESSION_LEVEL);
  const guint start = file->len;

  g_assert (!ZSTD_isError (size));
  g_byte_array_append (file, sync_marker, sizeof sync_marker);
  kp_encode_u32 (file, type);
  kp_encode_u32 (file, flags);
  kp_encode_u32 (file, size);
  kp_encode_u32 (file, checksum (stored, size));
  kp_encode_u32 (file, checksum (file->data + start, file->len - start));
  g_byte_array_append (file, stored, size);
}

typedef enum {
  CHUNK_SOUND,
  CHUNK_BAD_PAYLOAD,
  CHUNK_BAD_HEADER
} Verdict;

/* The header has a checksum of its own, so a search never sums the same payload bytes twice. */
static Verdict
read_chunk (KpCursor *file, KpChunk *chunk)
{
  const guint8 *header = file->data + file->offset;
  const gsize summed_size = sizeof sync_marker + 4 * sizeof (guint32);
  guint32 size, payload_sum, header_sum;

  if (!kp_cursor_skip (file, sizeof sync_marker, NULL) ||
      !kp_cursor_read_u32 (file, &chunk->type, NULL) ||
      !kp_cursor_read_u32 (file, &chunk->flags, NULL) || !kp_cursor_read_u32 (file, &size, NULL) ||
      !kp_cursor_read_u32 (file, &payload_sum, NULL) ||
      !kp_cursor_read_u32 (file, &header_sum, NULL) ||
      header_sum != checksum (header, summed_size) ||
      !kp_cursor_read_slice (file, size, &chunk->stored, NULL))
    return CHUNK_BAD_HEADER;
  return payload_sum == checksum (chunk->stored.data, size) ? CHUNK_SOUND : CHUNK_BAD_PAYLOAD;
}

gboolean
kp_chunk_next (KpCursor *file, KpChunk *chunk, gsize *skipped_bytes)
{
  const gsize start = file->offset;
  const guint8 *marker;

  while ((marker = memmem (file->data + file->offset, kp_cursor_remaining (file), sync_marker,
                           sizeof sync_marker)) != NULL) {
    const gsize marker_offset = marker - file->data;

    file->offset = marker_offset;
    switch (read_chunk (file, chunk)) {
    case CHUNK_SOUND:
      *skipped_bytes += marker_offset - start;
      return TRUE;
    case CHUNK_BAD_HEADER:
      file->offset = marker_offset + sizeof sync_marker;
      break;
    case CHUNK_BAD_PAYLOAD:
      break;
    }
  }
  file->offset = file->size;
  *skipped_bytes += file->size - start;
  return FALSE;
}

guint64
kp_chunk_get_size (const KpChunk *chunk)
{
  return ZSTD_getFrameContentSize (chunk->stored.data, chunk->stored.size);
}

GBytes *
kp_chunk_unpack (const KpChunk *chunk, GError **error)
{
  const guint64 size = kp_chunk_get_size (chunk);
  g_autofree guint8 *payload = NULL;

  /* zstd's error values are above the limit too. */
  if (size > KP_CHUNK_MAX_SIZE) {
    kp_fail (error, KP_ERROR_LIMIT, "a chunk doesn't unpack to %d MiB or less",
             KP_CHUNK_MAX_SIZE >> 20);
    return NULL;
  }
  payload = g_malloc (size);
  if (ZSTD_decompress (payload, size, chunk->stored.data, chunk->stored.size) != size) {
    kp_fail (error, KP_ERROR_MALFORMED, "a chunk doesn't unpack");
    return NULL;
  }
  return g_bytes_new_take (g_steal_pointer (&payload), size);
}
