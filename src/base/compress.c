#include "src/base/compress.h"

#include <gio/gio.h>

#define LEVEL 4 /* Higher ones take far longer on tables of numbers, and gain little. */

void
kp_append_gzip (GString *out, const void *data, gsize size)
{
  g_autoptr (GZlibCompressor) gzip = g_zlib_compressor_new (G_ZLIB_COMPRESSOR_FORMAT_GZIP, LEVEL);
  g_autoptr (GOutputStream) memory = g_memory_output_stream_new_resizable ();
  g_autoptr (GOutputStream) stream = g_converter_output_stream_new (memory, G_CONVERTER (gzip));
  GMemoryOutputStream *packed = G_MEMORY_OUTPUT_STREAM (memory);

  g_output_stream_write_all (stream, data, size, NULL, NULL, NULL);
  g_output_stream_close (stream, NULL, NULL);
  g_string_append_len (out, g_memory_output_stream_get_data (packed),
                       (gssize) g_memory_output_stream_get_data_size (packed));
}

gboolean
kp_peek_gzip (GBytes *file, guint8 *start, guint size)
{
  g_autoptr (GZlibDecompressor) gzip = g_zlib_decompressor_new (G_ZLIB_COMPRESSOR_FORMAT_GZIP);
  gsize n_read, n_written;

  return g_converter_convert (G_CONVERTER (gzip), g_bytes_get_data (file, NULL),
                              g_bytes_get_size (file), start, size, G_CONVERTER_NO_FLAGS, &n_read,
                              &n_written, NULL) != G_CONVERTER_ERROR &&
         n_written == size;
}
