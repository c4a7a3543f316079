/* Does what it can to swamp a profiler, as a QEMU that its guest has taken over might. It starts
 * threads with hostile names, and each sleeps at a new depth, in code that maps FILE without end.
 *
 *   unruly-qemu FILE [QEMU-OPTION...] */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define N_MAPPINGS 20
#define MAX_DEPTH 300
#define PAGE_SIZE 4096

static int file_fd;

__attribute__ ((noinline)) static void
sleep_at_depth (long depth) /* NOLINT(misc-no-recursion) */
{
  if (depth > 0)
    sleep_at_depth (depth - 1);
  else
    usleep (1);
}

static void *
misbehave (void *unused)
{
  pthread_setname_np (pthread_self (), "\033[2J;\n\xff");
  for (int i = 0; i < N_MAPPINGS; i++) {
    void *code = mmap (NULL, PAGE_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file_fd, 0);

    sleep_at_depth (random () % MAX_DEPTH);
    munmap (code, PAGE_SIZE);
  }
  return NULL;
}

static void *
churn (void *unused)
{
  for (pthread_t thread; pthread_create (&thread, NULL, misbehave, NULL) == 0;)
    pthread_join (thread, NULL);
  errx (EXIT_FAILURE, "no more threads");
}

int
main (int argc, char **argv)
{
  pthread_t thread;

  file_fd = argc > 1 ? open (argv[1], O_RDONLY | O_CLOEXEC) : -1;
  if (file_fd < 0)
    errx (2, "usage: unruly-qemu FILE");
  pthread_create (&thread, NULL, churn, NULL);
  return ppoll (NULL, 0, NULL, NULL);
}
