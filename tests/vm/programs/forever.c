/* Runs the chain until it is killed. */
#include <stddef.h>

#include "chain.h"

int
main (void)
{
  for (;;)
    outer (NULL);
}
