#include "src/base/compress.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define LEVEL 4 /* Higher ones take far longer on tables of numbers, and gain little. */

void
kp_append_gzip (GString *out, const void *data, gsize size)
{
  z_stream stream = { .next_in = (guint8 *) data };
  guint8 step[1 << 16];
  int result = deflateInit2 (&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY);

  while (result == Z_OK) {
    const gsize n_left = size - stream.total_in;

    stream.avail_in = MIN (n_left, G_MAXUINT);
    stream.next_out = step;
    stream.avail_out = sizeof step;
    result = deflate (&stream, stream.avail_in == n_left ? Z_FINISH : Z_NO_FLUSH);
    g_string_append_len (out, (const char *) step, (gssize) (sizeof step - stream.avail_out));
  }
  deflateEnd (&stream);
}

gboolean
kp_peek_gzip (GBytes *file, guint8 *start, guint size)
{
  z_stream stream = { .next_in = (guint8 *) g_bytes_get_data (file, NULL),
                      .avail_in = MIN (g_bytes_get_size (file), G_MAXUINT),
                      .avail_out = size };

  stream.next_out = start;
  if (inflateInit2 (&stream, GZIP_WINDOW_BITS) == Z_OK)
    inflate (&stream, Z_SYNC_FLUSH);
  inflateEnd (&stream);
  return stream.avail_out == 0;
}
