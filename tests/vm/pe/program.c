/* Built twice, for the same address, with a NUMBER of 1 and of 2. */
#include "system.h"

/* SYSRET takes RCX, in which Windows would pass an argument. */
__attribute__ ((sysv_abi)) void program_work (void (*library) (void), uint32_t old_library);

__attribute__ ((sysv_abi)) void
program_work (void (*library) (void), uint32_t old_library)
{
  const uint32_t far_pointer[] = { old_library, USER_CODE_32_BIT };

  SPIN (NUMBER);
  EXIT_BY_CPUID (2 + NUMBER);
  if (NUMBER == 1)
    library ();
  else
    __asm__ volatile("lcalll *%0" : : "m"(far_pointer) : "ecx", "memory");
  __asm__ volatile("syscall");
}
