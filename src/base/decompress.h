/* Files that may be compressed with gzip, xz, zstd, bzip2, lz4 or lzma. libarchive tells which. */
#pragma once

#include <glib.h>

/* Returns: (transfer none) (nullable): a name such as "gzip", or NULL if @bytes are plain. */
const char *kp_compression_get_name (GBytes *bytes);

/* Undoes one layer of compression. Errors are clauses about "it". Fails with KP_ERROR_LIMIT beyond
 * @max_size. Returns: (transfer full): the contents; @bytes itself if it isn't compressed. */
GBytes *kp_decompress (GBytes *bytes, gsize max_size, GError **error);

/* The same, but large contents go to a temporary file, which is mapped.
 * @is_mapped: (inout): whether @bytes, and then the result, is a mapped file with no changes. */
GBytes *kp_decompress_large (GBytes *bytes, gboolean *is_mapped, GError **error);
