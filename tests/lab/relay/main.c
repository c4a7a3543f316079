#include "tests/lab/relay/relay.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

int
main (int argc, char **argv)
{
  if (argc == 3 && strcmp (argv[1], "serve") == 0)
    relay_serve (argv[2]);
  if (argc >= 5 && strcmp (argv[1], "call") == 0)
    relay_call (argv[2], strtoul (argv[3], NULL, 10), argv + 4);
  errx (RELAY_EXIT_FAILURE, "usage: lab-relay serve PORT | call FOLDER SECONDS COMMAND...");
}
