#include "src/base/decompress.h"

#include <bzlib.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "src/base/cursor.h"
#include "src/base/file.h"
#include "src/base/spool.h"

#define STEP_SIZE (1 << 16)
#define RELEASE_SIZE (4 << 20)
#define XZ_MAX_MEMORY (256 << 20)

typedef struct {
  KpSpool *spool;
  gsize max_size;
  KpCursor mapped_input; /* Empty unless its pages may be let go. */
  GError *error;
  guint8 step[STEP_SIZE];
} Output;

/* Unpacks one stream, and moves @input past it. */
typedef gboolean (*Unpack) (KpCursor *input, Output *output);

typedef struct {
  const char *name;
  const char *magic;
  Unpack unpack;
} Codec;

static gboolean
keep_step (Output *output, gsize size)
{
  const gsize done = output->spool->size;

  if (size > output->max_size - done)
    return kp_fail (&output->error, KP_ERROR_LIMIT, "it unpacks to more than the limit of %zu MiB",
                    (output->max_size + 1) >> 20);
  if (output->mapped_input.size > 0 && (done + size) / RELEASE_SIZE > done / RELEASE_SIZE)
    kp_file_release_pages (output->mapped_input.data, output->mapped_input.size);
  return kp_spool_append (output->spool, output->step, size, &output->error);
}

static gboolean
unpack_gzip (KpCursor *input, Output *output)
{
  z_stream stream = { .next_in = (guint8 *) input->data + input->offset,
                      .avail_in = MIN (kp_cursor_remaining (input), G_MAXUINT) };
  int result = inflateInit2 (&stream, 16 + MAX_WBITS);

  while (result == Z_OK) {
    stream.next_out = output->step;
    stream.avail_out = STEP_SIZE;
    result = inflate (&stream, Z_NO_FLUSH);
    if (!keep_step (output, STEP_SIZE - stream.avail_out))
      result = Z_MEM_ERROR;
  }
  input->offset = stream.next_in - input->data;
  inflateEnd (&stream);
  return result == Z_STREAM_END;
}

static gboolean
unpack_xz (KpCursor *input, Output *output)
{
  lzma_stream stream = LZMA_STREAM_INIT;
  lzma_ret result = lzma_stream_decoder (&stream, XZ_MAX_MEMORY, 0);

  stream.next_in = input->data + input->offset;
  stream.avail_in = kp_cursor_remaining (input);
  while (result == LZMA_OK) {
    stream.next_out = output->step;
    stream.avail_out = STEP_SIZE;
    result = lzma_code (&stream, LZMA_FINISH);
    if (!keep_step (output, STEP_SIZE - stream.avail_out))
      result = LZMA_MEM_ERROR;
  }
  input->offset = stream.next_in - input->data;
  lzma_end (&stream);
  return result == LZMA_STREAM_END;
}

static gboolean
unpack_zstd (KpCursor *input, Output *output)
{
  ZSTD_DCtx *context = ZSTD_createDCtx ();
  ZSTD_inBuffer source = { input->data, input->size, input->offset };
  ZSTD_outBuffer step;
  gsize n_wanted;

  do {
    step = (ZSTD_outBuffer){ output->step, STEP_SIZE };
    n_wanted = ZSTD_decompressStream (context, &step, &source);
  } while (!ZSTD_isError (n_wanted) && keep_step (output, step.pos) && n_wanted > 0 &&
           (source.pos < source.size || step.pos == step.size));
  input->offset = source.pos;
  ZSTD_freeDCtx (context);
  return n_wanted == 0 && output->error == NULL;
}

static gboolean
unpack_bzip2 (KpCursor *input, Output *output)
{
  bz_stream stream = { .next_in = (char *) input->data + input->offset,
                       .avail_in = MIN (kp_cursor_remaining (input), G_MAXUINT) };
  int result = BZ2_bzDecompressInit (&stream, 0, 0);

  while (result == BZ_OK) {
    stream.next_out = (char *) output->step;
    stream.avail_out = STEP_SIZE;
    result = BZ2_bzDecompress (&stream);
    if (!keep_step (output, STEP_SIZE - stream.avail_out) ||
        (result == BZ_OK && stream.avail_in == 0 && stream.avail_out > 0))
      result = BZ_UNEXPECTED_EOF;
  }
  input->offset = (guint8 *) stream.next_in - input->data;
  BZ2_bzDecompressEnd (&stream);
  return result == BZ_STREAM_END;
}

static const Codec *
find_codec (const KpCursor *input)
{
  static const Codec codecs[] = {
    { "gzip", "\x1f\x8b", unpack_gzip },
    { "xz", "\3757zXZ", unpack_xz },
    { "zstd", "\x28\xb5\x2f\xfd", unpack_zstd },
    { "bzip2", "BZh", unpack_bzip2 },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (codecs); i++)
    if (kp_cursor_starts_with (input, codecs[i].magic, strlen (codecs[i].magic)))
      return &codecs[i];
  return NULL;
}

gboolean
kp_is_compressed (GBytes *bytes)
{
  const KpCursor input = kp_cursor_for_bytes (bytes);

  return find_codec (&input) != NULL;
}

/* @is_mapped: (nullable): NULL to unpack into memory. */
static GBytes *
decompress (GBytes *bytes, gsize max_size, gboolean *is_mapped, GError **error)
{
  KpCursor input = kp_cursor_for_bytes (bytes);
  const Codec *codec = find_codec (&input);
  g_auto (KpSpool) spool = kp_spool_new (is_mapped != NULL);
  g_autofree Output *output = NULL;

  if (codec == NULL)
    return g_bytes_ref (bytes);
  output = g_new0 (Output, 1);
  output->spool = &spool;
  output->max_size = MIN (max_size, G_MAXINT32);
  if (is_mapped != NULL && *is_mapped)
    output->mapped_input = input;

  /* Parallel compressors write several streams. Anything else that follows is padding. */
  while (codec->unpack (&input, output))
    if (find_codec (&input) != codec)
      return kp_spool_finish (&spool, is_mapped, error);

  if (output->error != NULL)
    g_propagate_error (error, output->error);
  else
    kp_fail (error, KP_ERROR_MALFORMED, "its %s data is damaged or cut short; copy the file again",
             codec->name);
  return NULL;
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
