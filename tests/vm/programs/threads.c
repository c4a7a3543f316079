/* Runs the chain from main(), and from run_thread() in a second thread. */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>

#include "chain.h"

static void *
run_thread (void *unused)
{
  for (;;)
    outer (NULL);
  return NULL;
}

int
main (void)
{
  pthread_t thread;

  if (pthread_create (&thread, NULL, run_thread, NULL) != 0)
    errx (EXIT_FAILURE, "can't start a thread");
  for (;;)
    outer (NULL);
}
