#include "chain.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define READ_SIZE (256 << 10)

static int zero_fd;

__attribute__ ((constructor)) static void
open_zero (void)
{
  zero_fd = open ("/dev/zero", O_RDONLY);
}

void
middle (Detour detour)
{
  static char zeros[READ_SIZE];

  if (read (zero_fd, zeros, sizeof zeros) < 0)
    err (EXIT_FAILURE, "/dev/zero");
  if (detour != NULL)
    detour ();
  else
    spin ();
}

void
outer (Detour detour)
{
  middle (detour);
}
