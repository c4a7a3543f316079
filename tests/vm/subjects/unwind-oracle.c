/* Samples a process, unwinds every stack by cached rules, by full steps and with libunwind, and
 * prints as JSON how they compare: unwind-oracle PID N. It ends once libunwind has N whole stacks.
 */
#include <stdio.h>

#include "host/collect/events.h"
#include "src/perfdata/sample.h"
#include "src/unwind/user-unwinder.h"
#include "tests/unit/process.h"

#define FREQUENCY_HZ 1999

typedef struct {
  pid_t pid;
  KpUserUnwinder *by_rules;
  KpUserUnwinder *by_full_steps;
  KpUserUnwinder *by_libunwind;
  guint n_samples;
  guint n_whole; /* By libunwind. */
  guint n_differing;
} Score;

static gboolean
begins_with (const GArray *frames, const GArray *part)
{
  for (guint i = 0; i < part->len; i++)
    if (i >= frames->len ||
        g_array_index (frames, KpFrame, i).offset != g_array_index (part, KpFrame, i).offset)
      return FALSE;
  return TRUE;
}

static void
compare (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  const KpArch *arch = kp_arch_native ();
  g_autoptr (GArray) ours = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GArray) theirs = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  Score *score = data;
  KpStackEnd our_end, their_end;
  KpStackCopy stack;
  KpRegs regs;

  if (record->type != PERF_RECORD_SAMPLE || (pid_t) record->pid != score->pid ||
      !kp_perf_sample_get_regs (record, arch, &regs))
    return;
  stack = (KpStackCopy){ regs.values[arch->sp_reg], record->sample.user_stack };
  our_end = kp_user_unwinder_walk (score->by_rules, &regs, kp_stack_copy_read_word, &stack, ours);
  their_end =
      kp_user_unwinder_walk (score->by_libunwind, &regs, kp_stack_copy_read_word, &stack, theirs);

  /* libunwind gives up on a frame pointer that an epilogue has popped, so ours may go further. */
  score->n_samples++;
  score->n_whole += their_end == KP_STACK_WHOLE;
  score->n_differing +=
      !begins_with (ours, theirs) || (their_end == KP_STACK_WHOLE && our_end != KP_STACK_WHOLE);

  g_array_set_size (theirs, 0);
  their_end =
      kp_user_unwinder_walk (score->by_full_steps, &regs, kp_stack_copy_read_word, &stack, theirs);
  score->n_differing +=
      !begins_with (theirs, ours) || (our_end == KP_STACK_WHOLE && their_end != KP_STACK_WHOLE);
}

int
main (int argc, char **argv)
{
  const pid_t pid = argc == 3 ? (pid_t) g_ascii_strtoll (argv[1], NULL, 10) : 0;
  g_autoptr (KpAddressSpace) space = process_load_space (pid);
  g_autoptr (KpUserUnwinder) by_rules = kp_user_unwinder_new (space, KP_UNWIND_CACHED_RULES);
  g_autoptr (KpUserUnwinder) by_libunwind = kp_user_unwinder_new (space, KP_UNWIND_LIBUNWIND);
  g_autoptr (KpUserUnwinder) by_full_steps = kp_user_unwinder_new (space, KP_UNWIND_FULL_STEPS);
  g_autoptr (KpEvents) events = kp_events_new (pid, 1, kp_arch_native (), FREQUENCY_HZ, NULL);
  Score score = { pid, by_rules, by_full_steps, by_libunwind };

  g_assert_nonnull (events);
  kp_events_route (events, pid, 0);
  g_assert_true (kp_events_add_clock (events, -1, compare, &score, NULL));
  g_assert_true (kp_events_follow (events, pid, NULL));
  while (score.n_whole < g_ascii_strtoull (argv[2], NULL, 10)) {
    g_usleep (G_USEC_PER_SEC / 10);
    kp_events_deliver (events, FALSE, G_MAXUINT64);
  }
  printf ("{\"samples\": %u, \"whole\": %u, \"differing\": %u}\n", score.n_samples, score.n_whole,
          score.n_differing);
  return 0;
}
