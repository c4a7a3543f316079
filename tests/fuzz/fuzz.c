#include "tests/fuzz/fuzz.h"

#include <signal.h>
#include <string.h>

#include "src/report/report.h"

#define WRITER(name, write, kind, is_readable, detail) write,

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's entry points. */
int LLVMFuzzerInitialize (const int *argc, char ***argv);
int LLVMFuzzerTestOneInput (const guint8 *data, gsize size);

int
LLVMFuzzerInitialize (const int *argc, char ***argv)
{
  const char *path = g_getenv ("FUZZ_SEED_FILE");
  g_autoptr (GByteArray) seed = g_byte_array_new ();

  (void) signal (SIGPIPE, SIG_IGN);
  fuzz_write_seed (seed);
  g_assert_true (path == NULL || g_file_set_contents (path, (char *) seed->data, seed->len, NULL));
  return 0;
}

int
LLVMFuzzerTestOneInput (const guint8 *data, gsize size)
{
  fuzz_one (kp_cursor (data, size));
  return 0;
}
/* NOLINTEND(readability-identifier-naming) */

void
fuzz_add_piece (GByteArray *input, guint16 number, const void *data, guint8 size)
{
  g_byte_array_append (input, (const guint8[]){ number & 0xff, number >> 8, size }, 3);
  g_byte_array_append (input, data, size);
}

gboolean
fuzz_next_piece (KpCursor *input, guint16 *number, KpCursor *piece)
{
  guint8 size;

  return kp_cursor_read_u16 (input, number, NULL) && kp_cursor_read_u8 (input, &size, NULL) &&
         kp_cursor_read_slice (input, MIN (size, kp_cursor_remaining (input)), piece, NULL);
}

void
fuzz_patch (KpCursor input, void *target, gsize size)
{
  KpCursor piece;
  guint16 number;

  while (fuzz_next_piece (&input, &number, &piece))
    memcpy ((guint8 *) target + number % size, piece.data, MIN (piece.size, size - number % size));
}

void
fuzz_report (KpProfile *profile, gsize choice)
{
  static const KpReportFunc formats[] = { KP_REPORT_FORMATS (WRITER) };
  g_autoptr (GString) out = g_string_new (NULL);
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);

  if (all != NULL)
    formats[choice % G_N_ELEMENTS (formats)](
        all, choice / G_N_ELEMENTS (formats) % KP_N_EVENT_KINDS, out);
}
