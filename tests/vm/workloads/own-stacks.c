/* Has the kernel sample its own stacks while it runs another process, and prints them: one a line,
 * as addresses from the leaf to the root.
 *
 *   own-stacks PID N-SAMPLES */
#include <err.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE_SIZE 4096
#define DATA_SIZE ((size_t) 1024 * PAGE_SIZE) /* So large that it never wraps. */
#define PERIOD_NS 2000000
#define NAP_US 200000

typedef struct {
  struct perf_event_header header;
  uint64_t n_addresses;
  uint64_t addresses[];
} Sample;

static void
print_sample (const Sample *sample)
{
  for (uint64_t i = 0; i < sample->n_addresses; i++)
    if (sample->addresses[i] < PERF_CONTEXT_MAX)
      printf ("%" PRIx64 " ", sample->addresses[i]);
  putchar ('\n');
}

int
main (int argc, char **argv)
{
  struct perf_event_attr attributes = {
    .type = PERF_TYPE_SOFTWARE,
    .size = sizeof attributes,
    .config = PERF_COUNT_SW_CPU_CLOCK,
    .sample_period = PERIOD_NS,
    .sample_type = PERF_SAMPLE_CALLCHAIN,
    .exclude_user = 1,
    .exclude_callchain_user = 1,
  };
  struct perf_event_mmap_page *ring;
  uint64_t tail = 0;
  long fd, n_left;

  if (argc != 3)
    errx (2, "usage: own-stacks PID N-SAMPLES");
  n_left = strtol (argv[2], NULL, 10);
  fd = syscall (SYS_perf_event_open, &attributes, strtol (argv[1], NULL, 10), -1, -1, 0);
  ring = mmap (NULL, PAGE_SIZE + DATA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, (int) fd, 0);
  if (fd < 0 || ring == MAP_FAILED)
    err (EXIT_FAILURE, "perf_event_open");

  while (n_left > 0) {
    const Sample *sample = (const Sample *) ((char *) ring + PAGE_SIZE + tail);

    if (tail == __atomic_load_n (&ring->data_head, __ATOMIC_ACQUIRE)) {
      usleep (NAP_US);
      continue;
    }
    if (sample->header.type == PERF_RECORD_SAMPLE) {
      print_sample (sample);
      n_left--;
    }
    tail += sample->header.size;
  }
  return EXIT_SUCCESS;
}
