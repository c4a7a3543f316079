/* Work that a naive sampler misjudges: elusive-load brief, or elusive-load HZ. In both, a quarter
 * of the time goes to small_part() and the rest to large_part(). */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__ ((noinline, used))
#define NS_PER_S 1000000000L
#define QUARTER_NS 1000000L

static long
read_clock (clockid_t clock)
{
  struct timespec now;

  clock_gettime (clock, &now);
  return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline __attribute__ ((always_inline)) void
spin_until (clockid_t clock, long end_ns)
{
  while (read_clock (clock) < end_ns)
    for (volatile int i = 0; i < 5000; i++)
      ;
}

APART static void
small_part (clockid_t clock, long end_ns)
{
  spin_until (clock, end_ns);
}

APART static void
large_part (clockid_t clock, long end_ns)
{
  spin_until (clock, end_ns);
}

static void *
work_briefly (void *unused)
{
  large_part (CLOCK_THREAD_CPUTIME_ID, 3 * QUARTER_NS);
  return NULL;
}

/* No worker lives for as long as a period at 99 Hz. */
static void
run_brief_threads (void)
{
  pthread_t thread;

  while (pthread_create (&thread, NULL, work_briefly, NULL) == 0 &&
         pthread_join (thread, NULL) == 0)
    small_part (CLOCK_THREAD_CPUTIME_ID, read_clock (CLOCK_THREAD_CPUTIME_ID) + QUARTER_NS);
}

static void
keep_step_with_the_clock (long period_ns)
{
  for (;;) {
    const long start_ns = read_clock (CLOCK_MONOTONIC) / period_ns * period_ns;

    /* The kernel's own tick comes at the start, and takes long under emulation. */
    large_part (CLOCK_MONOTONIC, start_ns + period_ns / 2);
    small_part (CLOCK_MONOTONIC, start_ns + 3 * period_ns / 4);
    large_part (CLOCK_MONOTONIC, start_ns + period_ns);
  }
}

int
main (int argc, char **argv)
{
  const long rate_hz = argc == 2 ? strtol (argv[1], NULL, 10) : 0;

  if (rate_hz > 0)
    keep_step_with_the_clock (NS_PER_S / rate_hz);
  if (argc == 2 && strcmp (argv[1], "brief") == 0)
    run_brief_threads ();
  fputs ("usage: elusive-load brief|HZ\n", stderr);
  return 2;
}
