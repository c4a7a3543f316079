/* Spins for a fifth of a second of CPU time, in main;relay;grind;churn. The last is inlined. */
#include <time.h>

void discarded (void);

/* With --gc-sections, what describes it is left at address 0, and reaches over the real code. */
void
discarded (void)
{
  volatile char room[512];

  room[0] = 0;
  __asm__ volatile(".skip 65536");
}

__attribute__ ((always_inline)) static inline void
churn (void)
{
  for (volatile long turn = 0; turn < 5000000; turn++)
    continue;
}

__attribute__ ((noinline)) static void
grind (void)
{
  churn ();
}

__attribute__ ((noinline)) static void
relay (void)
{
  while (clock () < CLOCKS_PER_SEC / 5)
    grind ();
}

int
main (void)
{
  relay ();
  return 0;
}
