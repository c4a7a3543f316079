/* Writes to so many MiB of memory, page by page and for ever.
 *
 *   memory-load MIB [same]
 *
 * With "same", each write leaves its page all zeros, so that the host can merge them all. */
#include <err.h>
#include <stdlib.h>

int
main (int argc, char **argv)
{
  const size_t size = argc >= 2 ? strtoul (argv[1], NULL, 10) << 20 : 0;
  volatile char *memory = size > 0 ? calloc (size, 1) : NULL;

  if (memory == NULL)
    errx (2, "usage: memory-load MIB [same], of which there must be so many");
  for (size_t offset = 0;; offset = (offset + 4096) % size)
    memory[offset] = argc > 2 ? 0 : (char) (memory[offset] + 1);
}
