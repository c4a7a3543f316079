/* Maps its own first page as code many times, and then runs the chain. Beyond some 65,000,
 * vm.max_map_count must be raised first.
 *
 *   many-mappings N */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "chain.h"

int
main (int argc, char **argv)
{
  const int fd = open ("/proc/self/exe", O_RDONLY);

  if (argc != 2)
    errx (EXIT_FAILURE, "usage: many-mappings N");
  /* The kernel can't merge mappings that repeat an offset. */
  for (int i = atoi (argv[1]); i > 0; i--)
    if (mmap (NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
      err (EXIT_FAILURE, "mmap");
  for (;;)
    outer (NULL);
}
