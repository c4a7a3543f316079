/* Runs the chain for some 3 ms of CPU time, and exits. */
#include <stddef.h>
#include <time.h>

#include "chain.h"

#define WORK_MS 3

int
main (void)
{
  const clock_t end = clock () + WORK_MS * CLOCKS_PER_SEC / 1000;

  while (clock () < end)
    outer (NULL);
  return 0;
}
