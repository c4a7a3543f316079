/* A profile's records. No mutation would survive a chunk's checksum, so the target packs them; it
 * also tries them as they are, behind a sound chunk. Whatever is read can be reported. */
#include <string.h>

#include "src/base/encode.h"
#include "src/base/file.h"
#include "src/profile/chunk.h"
#include "src/profile/format.h"
#include "src/profile/load.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  g_autoptr (GBytes) file = kp_file_load (SAMPLES "format-1.kvmprof", NULL);
  KpCursor rest = kp_cursor_for_bytes (file);
  gsize n_skipped = 0;
  KpChunk chunk;

  while (kp_chunk_next (&rest, &chunk, &n_skipped)) {
    g_autoptr (GBytes) records = kp_chunk_unpack (&chunk, NULL);

    g_byte_array_append (seed, g_bytes_get_data (records, NULL), g_bytes_get_size (records));
  }
}

static GBytes *
make_file (KpCursor input)
{
  g_autoptr (GByteArray) records = g_byte_array_new ();
  GByteArray *file = g_byte_array_new ();

  g_byte_array_append (records, input.data, input.size);
  g_byte_array_append (file, (const guint8 *) KP_FORMAT_MAGIC, strlen (KP_FORMAT_MAGIC));
  kp_encode_u32 (file, KP_FORMAT_VERSION);
  kp_chunk_append (file, KP_CHUNK_RECORDS, KP_CHUNK_REQUIRED, records);
  g_byte_array_append (file, input.data, input.size);
  return g_byte_array_free_to_bytes (file);
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (GBytes) file = make_file (input);
  g_autoptr (GError) error = NULL;
  const guint choice = g_bytes_hash (file) >> 16;
  const KpLoadOptions options = { choice % (KP_DETAIL_TOTALS + 1),
                                  choice / 4 % 2 * 1300 * KP_NS_PER_MS };
  g_autoptr (KpProfile) profile = kp_profile_load_part (file, &options, &error);

  g_assert_true ((profile == NULL) == (error != NULL));
  if (profile != NULL)
    fuzz_report (profile, g_bytes_hash (file));
}
