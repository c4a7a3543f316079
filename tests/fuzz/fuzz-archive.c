/* An archive's sections. The input's first byte picks one of a sound archive's, and the rest
 * patches it. Whatever is read can be listed, reported and annotated. */
#include "src/base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/archive-file.h"

static GBytes *sample;

void
fuzz_write_seed (GByteArray *seed)
{
  sample = kp_file_load (SAMPLES "archive-1-perf.kvmarc", NULL);
  g_byte_array_append (seed, &(const guint8){ KP_ARCHIVE_SAMPLES }, 1);
  fuzz_add_piece (seed, 0, "\xff", 1);
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (GByteArray) bytes = NULL;
  g_autoptr (GBytes) file = NULL;
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (GError) error = NULL;
  guint8 section;

  if (!kp_cursor_read_u8 (&input, &section, NULL))
    return;
  section %= KP_N_ARCHIVE_SECTIONS;
  bytes = archive_file_unpack (sample, section);
  fuzz_patch (input, bytes->data, bytes->len);
  file = archive_file_replace (sample, section, kp_cursor (bytes->data, bytes->len));

  profile = archive_file_read (file, &error);
  g_assert_true ((profile == NULL) == (error != NULL));
  if (profile != NULL) {
    fuzz_report (profile, g_bytes_hash (file));
    g_free (archive_file_annotate (file, "outer"));
  }
}
