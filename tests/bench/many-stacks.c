/* A generated load: many-stacks N-THREADS. Each thread wanders through a few thousand call chains,
 * up to 24 calls deep, with no frame pointers, until it is ended. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define N_STEPS 16
#define N_CHAINS 4096
#define SPINS 2000

typedef void Step (unsigned seed, int depth);

static Step *const steps[N_STEPS];
static _Thread_local volatile unsigned sink;

/* Chains share their beginnings, as real ones do: the first calls hardly depend on the seed. */
#define DEFINE_STEP(n)                                                                             \
  __attribute__ ((noinline)) static void step_##n (unsigned seed, int depth)                       \
  {                                                                                                \
    volatile char locals[32 + 16 * (n)];                                                           \
                                                                                                   \
    locals[0] = (char) depth;                                                                      \
    if (depth < 12 + (int) (seed % 13))                                                            \
      steps[((seed >> (depth < 16 ? 12 - depth * 3 / 4 : 0)) * 7 + depth) % N_STEPS](seed,         \
                                                                                     depth + 1);   \
    else                                                                                           \
      for (int i = 0; i < SPINS; i++)                                                              \
        sink += i;                                                                                 \
    sink += locals[0];                                                                             \
  }
#define LIST_STEP(n) step_##n,
#define EACH_STEP(f)                                                                               \
  f (0) f (1) f (2) f (3) f (4) f (5) f (6) f (7) f (8) f (9) f (10) f (11) f (12) f (13) f (14)   \
      f (15)

EACH_STEP (DEFINE_STEP)

static Step *const steps[N_STEPS] = { EACH_STEP (LIST_STEP) };

static void *
wander (void *unused)
{
  for (unsigned i = 0;; i++)
    step_0 (i * 2654435761U % N_CHAINS, 0);
  return NULL;
}

int
main (int argc, char **argv)
{
  pthread_t thread;

  for (long n = argc > 1 ? strtol (argv[1], NULL, 10) : 1; n > 0; n--)
    if (pthread_create (&thread, NULL, wander, NULL) != 0)
      return 1;
  pause ();
  return 0;
}
