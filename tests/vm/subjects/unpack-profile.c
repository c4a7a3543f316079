/* unpack-profile FILE: prints every byte that a profile's chunks hold. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/profile/chunk.h"

int
main (int argc, char **argv)
{
  g_autoptr (GBytes) file = argc == 2 ? kp_file_load (argv[1], NULL) : NULL;
  gsize n_skipped = 0;
  KpCursor rest;
  KpChunk chunk;

  if (file == NULL)
    errx (2, "usage: unpack-profile FILE");
  rest = kp_cursor_for_bytes (file);
  while (kp_chunk_next (&rest, &chunk, &n_skipped)) {
    g_autoptr (GBytes) records = kp_chunk_unpack (&chunk, NULL);

    if (records == NULL || !kp_file_write (STDOUT_FILENO, g_bytes_get_data (records, NULL),
                                           g_bytes_get_size (records)))
      errx (EXIT_FAILURE, "a chunk can't be printed");
  }
  return EXIT_SUCCESS;
}
