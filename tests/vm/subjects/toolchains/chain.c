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

#ifdef COLD
__attribute__ ((cold, noinline)) static void
mark_as_rare (void)
{
  __asm__ volatile("");
}
#endif

__attribute__ ((noinline)) static void
grind (void)
{
#ifdef COLD
  /* gcc moves what follows the call to grind.cold. */
  if (clock () < 0)
    return;
  mark_as_rare ();
#endif
  churn ();
}

#ifdef TWIN
/* With --icf, this and grind become one. */
__attribute__ ((noinline)) static void
grind_twin (void)
{
  churn ();
}
#endif

__attribute__ ((noinline)) static void
relay (void)
{
  while (clock () < CLOCKS_PER_SEC / 5)
    grind ();
}

int
main (void)
{
#ifdef TWIN
  grind_twin ();
#endif
  relay ();
  return 0;
}
