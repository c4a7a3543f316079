/* Starts many children, which take turns to run the chain once. They end with their parent.
 *
 *   many-processes N */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "chain.h"

int
main (int argc, char **argv)
{
  int turns[2], replies[2];
  char token = 0;

  if (argc != 2)
    errx (EXIT_FAILURE, "usage: many-processes N");
  if (pipe (turns) != 0 || pipe (replies) != 0)
    err (EXIT_FAILURE, "pipe");

  for (int i = atoi (argv[1]); i > 0; i--) {
    const pid_t child = fork ();

    if (child < 0)
      err (EXIT_FAILURE, "fork");
    if (child > 0)
      continue;
    /* A pipe wakes the reader that has waited longest. */
    close (turns[1]);
    while (read (turns[0], &token, 1) == 1) {
      outer (NULL);
      if (write (replies[1], &token, 1) != 1)
        break;
    }
    return EXIT_SUCCESS;
  }

  while (write (turns[1], &token, 1) == 1 && read (replies[0], &token, 1) == 1)
    continue;
  return EXIT_FAILURE;
}
