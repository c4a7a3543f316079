/* A spin() that spends its time in the vDSO. */
#include <time.h>

#include "chain.h"

#define SPINS_PER_READING 50

void
spin (void)
{
  struct timespec now;

  /* A coarse clock needs no system call, whatever the guest's clock source is. */
  for (int i = 0; i < N_SPINS / SPINS_PER_READING; i++)
    clock_gettime (CLOCK_MONOTONIC_COARSE, &now);
}
