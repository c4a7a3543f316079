/* replay JOURNAL: prints the profile that its inputs make. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/record/journal.h"
#include "src/record/recording.h"

int
main (int argc, char **argv)
{
  g_autoptr (GByteArray) profile = g_byte_array_new ();
  g_autoptr (KpRecording) recording = kp_recording_new (kp_sink_for_bytes (profile));
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) journal = NULL;

  if (argc != 2)
    errx (2, "usage: replay JOURNAL >PROFILE");
  journal = kp_file_load (argv[1], &error);
  if (journal == NULL || !kp_journal_replay (journal, kp_recording_get_feed (recording), &error))
    warnx ("%s: %s", argv[1], error->message);
  return kp_file_write (STDOUT_FILENO, profile->data, profile->len) && error == NULL ? EXIT_SUCCESS
                                                                                     : EXIT_FAILURE;
}
