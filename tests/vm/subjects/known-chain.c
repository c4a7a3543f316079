/* Spends its time in known places, until it is ended: known-chain MODE. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#define APART __attribute__ ((noinline, used))
#define SPINS 20000
#define BRIEF_THREAD_NS 100000000

static volatile unsigned long sink;

APART static void
spin (unsigned long n_spins)
{
  for (unsigned long i = 0; i < n_spins; i++)
    sink += i;
}

APART static void
three_parts (void)
{
  for (int i = 0; i < 3; i++)
    spin (SPINS);
}

APART static void
one_part (void)
{
  spin (SPINS);
}

APART static void
inner (void)
{
  three_parts ();
  one_part ();
}

/* alloca() forces a frame pointer on this one function. */
APART static void
outer (void)
{
  /* NOLINTNEXTLINE(bugprone-signal-handler): it only moves the stack pointer. */
  volatile char *scratch = alloca (sink % 64 + 1);

  for (scratch[0] = 0; scratch[0] == 0;)
    inner ();
}

APART static void
on_signal (int number)
{
  outer ();
}

APART static void
run_in_handler (void)
{
  signal (SIGUSR1, on_signal);
  raise (SIGUSR1);
}

APART static void
run_in_coroutine (void)
{
  static char stack[1 << 16];
  ucontext_t coroutine;

  getcontext (&coroutine);
  coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
  makecontext (&coroutine, outer, 0);
  setcontext (&coroutine);
}

APART static void
call_libraries (void)
{
  struct timespec now;

  while (clock_gettime (CLOCK_MONOTONIC, &now) == 0)
    for (int i = 0; i < 20; i++)
      sink += abs (i);
}

APART static void *
work_briefly (void *unused)
{
  struct timespec used;

  pthread_setname_np (pthread_self (), "worker");
  do
    inner ();
  while (clock_gettime (CLOCK_THREAD_CPUTIME_ID, &used) == 0 && used.tv_nsec < BRIEF_THREAD_NS);
  return NULL;
}

APART static void
run_brief_threads (void)
{
  pthread_t thread;

  while (pthread_create (&thread, NULL, work_briefly, NULL) == 0)
    pthread_join (thread, NULL);
}

int
main (int argc, char **argv)
{
  static const struct {
    const char *name;
    void (*run) (void);
  } modes[] = {
    { "split", outer },
    { "signal", run_in_handler },
    { "coroutine", run_in_coroutine },
    { "libraries", call_libraries },
    { "threads", run_brief_threads },
  };

  for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
    if (argc == 2 && strcmp (argv[1], modes[i].name) == 0)
      modes[i].run ();
  fputs ("usage: known-chain split|signal|coroutine|libraries|threads\n", stderr);
  return 2;
}
