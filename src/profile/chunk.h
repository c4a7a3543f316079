/* The profile file's framing: a compressed, checksummed payload behind a sync marker. */
#pragma once

#include "src/base/cursor.h"

#define KP_CHUNK_MAX_SIZE (64 << 20) /* Uncompressed. */

typedef struct {
  guint32 type;
  guint32 flags;
  KpCursor stored; /* Still compressed. */
} KpChunk;

void kp_chunk_append (GByteArray *file, guint32 type, guint32 flags, const GByteArray *payload);

/* Reads the next sound chunk, adding what it had to pass over to @skipped_bytes.
 * Returns: FALSE at the end of @file. */
gboolean kp_chunk_next (KpCursor *file, KpChunk *chunk, gsize *skipped_bytes);

/* Returns: the size that the payload claims to have. */
guint64 kp_chunk_get_size (const KpChunk *chunk);

/* Returns: (transfer full): the payload. */
GBytes *kp_chunk_unpack (const KpChunk *chunk, GError **error);
