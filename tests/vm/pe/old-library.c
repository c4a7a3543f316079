/* Built for 32 bits, and entered by a far call. */
#include "system.h"

void old_work (void);

__attribute__ ((naked)) void
old_work (void)
{
  SPIN (1);
  __asm__("lret");
}
