/* Spins in a signal handler: middle, send_signal, raise and on into the C library, then
 * handle_signal and spin. */
#include <signal.h>

#include "chain.h"

static void
handle_signal (int number)
{
  spin ();
}

static void
send_signal (void)
{
  raise (SIGUSR1);
}

int
main (void)
{
  signal (SIGUSR1, handle_signal);
  for (;;)
    outer (send_signal);
}
