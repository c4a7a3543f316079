/* Calls through each kind of PLT stub, before and after it is bound. With an argument, it does so
 * between two breakpoints, and if that is "signal" then in a signal's handler. */
#include <signal.h>
#include <string.h>

int first (int number);
int second (int number);
int pointed_to (int number);

typedef int (*Function) (int number);

static volatile Function pointer;
static volatile int is_traced, sum;

static int
fastest (int number)
{
  return number + 4;
}

__attribute__ ((used)) static Function
choose (void)
{
  return fastest;
}

int chosen (int number) __attribute__ ((ifunc ("choose")));

__attribute__ ((noinline)) static void
call_stubs (int unused)
{
  if (is_traced)
    __asm__ volatile("int3");
  for (volatile int turn = 0; turn < 2; turn++)
    sum = chosen (pointed_to (second (first (turn))));
  if (is_traced)
    __asm__ volatile("int3; nop");
}

int
main (int argc, char **argv)
{
  pointer = pointed_to;
  is_traced = argc > 1;
  signal (SIGUSR1, call_stubs);
  if (is_traced && strcmp (argv[1], "signal") == 0)
    raise (SIGUSR1);
  else
    call_stubs (0);
  return 0;
}
