#include "host/collect/kernel-list.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>

#include "host/collect/perf-event.h"
#include "host/collect/ring.h"
#include "src/base/fd.h"
#include "src/perfdata/record.h"
#include "src/perfdata/sample.h"

#define KASLR_STEP (2 << 20)
#define MAX_KASLR_STEPS 512
#define RING_SIZE (128 << 10)
#define MAX_NAPS 10

typedef struct {
  struct perf_event_attr attr;
  guint64 addresses[PERF_MAX_STACK_DEPTH];
  guint n_addresses;
  guint64 slide;
  const KpKallsyms *symbols;
  gboolean does_fit;
} Trial;

/* These lie far apart, and another build moves them by different amounts. */
static gboolean
is_chain_of_a_nap (const Trial *self)
{
  static const char *const witnesses[] = { "schedule", "nanosleep", "do_syscall_64" };
  guint seen = 0;

  for (guint i = 0; i < self->n_addresses; i++) {
    const KpFrame frame = kp_kallsyms_locate (self->symbols, KP_LAYER_HOST_KERNEL,
                                              self->addresses[i] - 1 - self->slide);

    for (gsize j = 0; j < G_N_ELEMENTS (witnesses) && frame.name != NULL; j++)
      seen |= (guint) g_str_has_suffix (frame.name, witnesses[j]) << j;
  }
  return seen == (1U << G_N_ELEMENTS (witnesses)) - 1;
}

static void
try_chain (gpointer data, KpCursor bytes)
{
  Trial *self = data;
  KpPerfRecord record;

  if (self->does_fit || !kp_perf_record_parse (bytes, &self->attr, &record, NULL) ||
      record.type != PERF_RECORD_SAMPLE)
    return;
  self->n_addresses = kp_perf_sample_get_chain (&record, PERF_CONTEXT_KERNEL, self->addresses);
  for (gint64 step = -MAX_KASLR_STEPS; step <= MAX_KASLR_STEPS && !self->does_fit; step++) {
    self->slide = step * KASLR_STEP;
    self->does_fit = is_chain_of_a_nap (self);
  }
}

/* A sample of our own sleep has true addresses, and what they must be is known. */
static gpointer
sample_own_naps (gpointer data)
{
  Trial *self = data;
  const int cpu = sched_getcpu ();
  KpRing *ring = kp_ring_new (cpu, RING_SIZE, NULL);
  kp_autofd int fd = -1;
  cpu_set_t *only = CPU_ALLOC (cpu + 1);

  CPU_ZERO_S (CPU_ALLOC_SIZE (cpu + 1), only);
  CPU_SET_S (cpu, CPU_ALLOC_SIZE (cpu + 1), only);
  sched_setaffinity (0, CPU_ALLOC_SIZE (cpu + 1), only);
  CPU_FREE (only);

  self->attr = kp_perf_attr_new (PERF_COUNT_SW_CONTEXT_SWITCHES);
  self->attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  self->attr.sample_period = self->attr.exclude_callchain_user = 1;
  fd = ring != NULL ? kp_perf_event_open (&self->attr, 0, FALSE, cpu) : -1;
  if (fd >= 0 && ioctl (fd, PERF_EVENT_IOC_SET_OUTPUT, kp_ring_get_fd (ring)) == 0 &&
      ioctl (fd, PERF_EVENT_IOC_ENABLE, 0) == 0) {
    for (guint i = 0; i < MAX_NAPS && !self->does_fit; i++) {
      g_usleep (G_TIME_SPAN_MILLISECOND);
      kp_ring_drain (ring, try_chain, self);
    }
  }
  kp_ring_free (ring);
  return NULL;
}

static gboolean
was_written_since_boot (const char *path)
{
  struct timespec uptime;
  struct stat file;

  return stat (path, &file) == 0 && clock_gettime (CLOCK_BOOTTIME, &uptime) == 0 &&
         file.st_mtime >= time (NULL) - uptime.tv_sec;
}

gboolean
kp_kernel_list_fit (KpKallsyms *symbols, const char *path)
{
  Trial trial = { .symbols = symbols };

  /* The naps get a thread, since it has to stay on one CPU. */
  g_thread_join (g_thread_new ("naps", sample_own_naps, &trial));
  if (trial.does_fit)
    kp_kallsyms_move (symbols, trial.slide, trial.slide == 0 && was_written_since_boot (path));
  return trial.does_fit;
}
