/* Runs the chain until a file appears. Then it loads libchain-late.so from its own folder, and
 * middle() calls that library's late_spin().
 *
 *   chain-late FILE */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "chain.h"

int
main (int argc, char **argv)
{
  Detour late_spin;
  void *library;

  if (argc != 2)
    errx (EXIT_FAILURE, "usage: chain-late FILE");
  while (access (argv[1], F_OK) != 0)
    outer (NULL);

  library = dlopen ("libchain-late.so", RTLD_NOW);
  late_spin = library != NULL ? (Detour) dlsym (library, "late_spin") : NULL;
  if (late_spin == NULL)
    errx (EXIT_FAILURE, "%s", dlerror ());
  for (;;)
    outer (late_spin);
}
