/* Storms on the host.
 *
 *   storm waits N     N threads each wait briefly in one place, and then longer in another. SIGUSR1
 *                     holds them up for good in a third, and prints how often they have waited.
 *   storm threads N   N threads a second are started, and end at once.
 *   storm forks N     Likewise for processes.
 *
 * Each begins when its input gives a byte, or ends. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000L
#define BRIEF_NS 100000
#define LONGER_NS 500000

static atomic_long n_waits;
static atomic_int wants_stall;

static long
read_clock_ns (clockid_t clock)
{
  struct timespec now;

  clock_gettime (clock, &now);
  return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void
await_timer (int timer, long time_ns)
{
  unsigned long n_expiries;

  timerfd_settime (timer, 0,
                   &(struct itimerspec){ .it_value = { time_ns / NS_PER_S, time_ns % NS_PER_S } },
                   NULL);
  if (read (timer, &n_expiries, sizeof n_expiries) < 0)
    exit (EXIT_FAILURE);
  n_waits++;
}

/* Their frames have one size, so only their stacks tell their sleeps apart. */
#define DEFINE_WAIT(name, time_ns)                                                                 \
  __attribute__ ((noinline)) static void name (int timer)                                          \
  {                                                                                                \
    await_timer (timer, time_ns);                                                                  \
  }

DEFINE_WAIT (wait_briefly, BRIEF_NS)
DEFINE_WAIT (wait_longer, LONGER_NS)
DEFINE_WAIT (stall, 3600 * NS_PER_S)

static void *
wait_in_turn (void *unused)
{
  const int timer = timerfd_create (CLOCK_MONOTONIC, 0);

  for (;;) {
    wait_briefly (timer);
    wait_longer (timer);
    if (wants_stall)
      stall (timer);
  }
  return NULL;
}

static void *
do_nothing (void *unused)
{
  return NULL;
}

static void
start_one (int is_process)
{
  pthread_t thread;

  if (!is_process && pthread_create (&thread, NULL, do_nothing, NULL) == 0)
    pthread_join (thread, NULL);
  else if (is_process && fork () == 0)
    _exit (EXIT_SUCCESS);
  else
    wait (NULL);
}

static void
start_many (int is_process, long n_per_s)
{
  for (long due_ns = read_clock_ns (CLOCK_MONOTONIC);; due_ns += NS_PER_S / n_per_s) {
    clock_nanosleep (CLOCK_MONOTONIC, TIMER_ABSTIME,
                     &(struct timespec){ due_ns / NS_PER_S, due_ns % NS_PER_S }, NULL);
    start_one (is_process);
  }
}

int
main (int argc, char **argv)
{
  const long number = argc == 3 ? strtol (argv[2], NULL, 10) : 0;
  pthread_t thread;
  sigset_t signals;

  if (number < 1)
    return EXIT_FAILURE;
  sigemptyset (&signals);
  sigaddset (&signals, SIGUSR1);
  sigprocmask (SIG_BLOCK, &signals, NULL);
  (void) getchar ();
  if (strcmp (argv[1], "waits") != 0)
    start_many (strcmp (argv[1], "forks") == 0, number);
  for (long i = 0; i < number; i++)
    if (pthread_create (&thread, NULL, wait_in_turn, NULL) != 0)
      return EXIT_FAILURE;
  sigwaitinfo (&signals, NULL);
  wants_stall = 1;
  dprintf (STDOUT_FILENO, "%ld\n", (long) n_waits);
  pause ();
  return EXIT_SUCCESS;
}
