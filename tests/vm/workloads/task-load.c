/* Makes threads wait in known ways.
 *
 *   task-load parked N             a pool that has no work
 *   task-load mutex N SECONDS      they take turns at a mutex, asleep while they hold it
 *   task-load flock N SECONDS      the same at a file lock
 *   task-load standby N            each waits for good, at a file lock of its own
 *   task-load fickle N             each keeps changing between two brief sleeps
 *
 * Those that take turns end by printing how long they waited for the lock, in nanoseconds. */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define STACK_SIZE 65536
#define HOLD_US 50000
#define NS_PER_S 1000000000LL

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_llong waited_ns;
static atomic_int n_files;
static long long end_ns;

static long long
now_ns (void)
{
  struct timespec now;

  clock_gettime (CLOCK_MONOTONIC, &now);
  return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static int
open_lock (int number)
{
  char path[32];
  int fd;

  (void) snprintf (path, sizeof path, "/tmp/task-load.%d", number);
  fd = open (path, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (fd < 0)
    err (EXIT_FAILURE, "%s", path);
  return fd;
}

static void *
park (void *unused)
{
  static pthread_cond_t work = PTHREAD_COND_INITIALIZER;

  pthread_mutex_lock (&mutex);
  while (pthread_cond_wait (&work, &mutex) == 0)
    continue;
  return NULL;
}

static void *
queue_on_mutex (void *unused)
{
  for (long long asked_ns; (asked_ns = now_ns ()) < end_ns;) {
    pthread_mutex_lock (&mutex);
    waited_ns += now_ns () - asked_ns;
    usleep (HOLD_US);
    pthread_mutex_unlock (&mutex);
    usleep (HOLD_US);
  }
  return NULL;
}

static void *
queue_on_file (void *unused)
{
  const int fd = open_lock (0);

  for (long long asked_ns; (asked_ns = now_ns ()) < end_ns;) {
    flock (fd, LOCK_EX);
    waited_ns += now_ns () - asked_ns;
    usleep (HOLD_US);
    flock (fd, LOCK_UN);
    usleep (HOLD_US);
  }
  return NULL;
}

static void *
stand_by (void *unused)
{
  const int number = ++n_files;

  flock (open_lock (number), LOCK_EX);
  flock (open_lock (number), LOCK_EX);
  return NULL;
}

__attribute__ ((noinline)) static int
nap (void)
{
  return usleep (3000) + 1;
}

__attribute__ ((noinline)) static int
listen_briefly (void)
{
  return poll (NULL, 0, 3) + 1;
}

static void *
change_places (void *unused)
{
  while (nap () + listen_briefly () > 0)
    continue;
  return NULL;
}

int
main (int argc, char **argv)
{
  static const struct {
    const char *name;
    void *(*run) (void *);
  } loads[] = { { "parked", park },
                { "mutex", queue_on_mutex },
                { "flock", queue_on_file },
                { "standby", stand_by },
                { "fickle", change_places } };
  void *(*run) (void *) = NULL;
  pthread_attr_t attributes;
  pthread_t *threads;
  long n_threads;

  for (size_t i = 0; i < sizeof loads / sizeof *loads && argc > 2; i++)
    if (strcmp (argv[1], loads[i].name) == 0)
      run = loads[i].run;
  if (run == NULL)
    errx (2, "usage: task-load parked|mutex|flock|standby|fickle N [SECONDS]");
  n_threads = strtol (argv[2], NULL, 10);
  end_ns = now_ns () + (argc > 3 ? strtol (argv[3], NULL, 10) : 3600) * NS_PER_S;

  threads = calloc (n_threads, sizeof *threads);
  pthread_attr_init (&attributes);
  pthread_attr_setstacksize (&attributes, STACK_SIZE);
  for (long i = 0; i < n_threads; i++)
    if (threads == NULL || pthread_create (&threads[i], &attributes, run, NULL) != 0)
      errx (EXIT_FAILURE, "thread %ld did not start", i);
  for (long i = 0; i < n_threads; i++)
    pthread_join (threads[i], NULL);
  free (threads);
  printf ("%lld\n", (long long) waited_ns);
  return EXIT_SUCCESS;
}
