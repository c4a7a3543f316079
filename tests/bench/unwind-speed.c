/* Copies stacks of a process, unwinds them again and again, and prints the nanoseconds for a frame
 * by cached rules and by libunwind with its cache on: unwind-speed PID. */
#include <stdio.h>

#include "host/collect/events.h"
#include "src/base/time.h"
#include "src/perfdata/sample.h"
#include "src/unwind/user-unwinder.h"
#include "tests/unit/process.h"

#define N_STACKS 1000
#define N_ROUNDS 50
#define FREQUENCY_HZ 1999

typedef struct {
  pid_t pid;
  KpUserUnwinder *unwinder;
  GPtrArray *samples;
} Collector;

static guint
unwind (KpUserUnwinder *unwinder, const KpPerfRecord *sample, GArray *frames)
{
  const KpArch *arch = kp_arch_native ();
  KpStackCopy stack;
  KpRegs regs;

  g_array_set_size (frames, 0);
  if (!kp_perf_sample_get_regs (sample, arch, &regs))
    return 0;
  stack = (KpStackCopy){ regs.values[arch->sp_reg], sample->sample.user_stack };
  return kp_user_unwinder_walk (unwinder, &regs, kp_stack_copy_read_word, &stack, frames) ==
                 KP_STACK_WHOLE
             ? frames->len
             : 0;
}

static void
keep_if_whole (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  Collector *self = data;
  gsize size;

  if (record->type == PERF_RECORD_SAMPLE && (pid_t) record->pid == self->pid &&
      unwind (self->unwinder, record, frames) > 0)
    g_ptr_array_add (self->samples, kp_perf_record_copy (record, &size));
}

static double
time_per_frame (KpUserUnwinder *unwinder, const GPtrArray *samples)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  guint64 best_ns = G_MAXUINT64, n_frames = 0;

  for (int round = 0; round < N_ROUNDS; round++) {
    const guint64 start_ns = kp_now_ns ();

    n_frames = 0;
    for (guint i = 0; i < samples->len; i++)
      n_frames += unwind (unwinder, g_ptr_array_index (samples, i), frames);
    best_ns = MIN (best_ns, kp_now_ns () - start_ns);
  }
  return (double) best_ns / (double) n_frames;
}

int
main (int argc, char **argv)
{
  const pid_t pid = argc == 2 ? (pid_t) g_ascii_strtoll (argv[1], NULL, 10) : 0;
  g_autoptr (KpAddressSpace) space = process_load_space (pid);
  g_autoptr (KpUserUnwinder) by_rules = kp_user_unwinder_new (space, KP_UNWIND_CACHED_RULES);
  g_autoptr (KpUserUnwinder) by_libunwind = kp_user_unwinder_new (space, KP_UNWIND_LIBUNWIND);
  g_autoptr (GPtrArray) samples = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (KpEvents) events = kp_events_new (pid, 1, kp_arch_native (), FREQUENCY_HZ, NULL);
  Collector collector = { pid, by_libunwind, samples };

  g_assert_nonnull (events);
  kp_events_route (events, pid, 0);
  g_assert_true (kp_events_add_clock (events, -1, keep_if_whole, &collector, NULL));
  g_assert_true (kp_events_follow (events, pid, NULL));
  while (samples->len < N_STACKS) {
    g_usleep (G_USEC_PER_SEC / 10);
    kp_events_deliver (events, FALSE, G_MAXUINT64);
  }
  g_clear_pointer (&events, kp_events_free);
  printf ("%.1f %.1f\n", time_per_frame (by_rules, samples),
          time_per_frame (by_libunwind, samples));
  return 0;
}
