#include "chain.h"

void
spin (void)
{
  for (volatile int i = 0; i < N_SPINS; i++)
    continue;
}
