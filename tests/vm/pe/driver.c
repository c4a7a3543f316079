/* Like most drivers it exports nothing, so only its debug record has its name. The loader discards
 * the page that lies between its header and its work. */
#include "system.h"

void driver_start (void);
void driver_work (void);

UNEXPORTED __attribute__ ((section ("PAGE"))) void
driver_work (void)
{
  SPIN (8);
  EXIT_BY_CPUID (2);
}

/* Gives the file a first section. */
void
driver_start (void)
{
}
