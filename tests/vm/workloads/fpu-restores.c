/* Restores the x87 state until it is killed, as every switch of tasks does once. */
#include <immintrin.h>

int
main (void)
{
  _Alignas(16) char state[512];

  _fxsave (state);
  for (;;)
    _fxrstor (state);
}
