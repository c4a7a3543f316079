#include "system.h"

EXPORTED void library_work (void);

void
library_work (void)
{
  USE_STACK ();
  SPIN (2);
}
