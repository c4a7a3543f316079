#include "host/collect/role-probe.h"

#include "host/collect/events.h"
#include "host/collect/sleeper.h"
#include "src/base/io.h"
#include "src/perfdata/sample.h"

#define PROBE_HZ 199
#define PROBE_MS 25
#define MAX_PROBES 20
#define PATIENCE_MS 30000

typedef struct {
  KpThreads *threads;
  KpUserStacks *stacks;
} Probe;

static void
take_stack (gpointer threads, guint64 id, guint32 tid, const KpFrame *frames, guint n_frames,
            guint64 top)
{
  kp_thread_learn_role (kp_threads_find (threads, (pid_t) tid), frames, n_frames);
}

static void
ignore_gap (gpointer data, const KpGap *gap)
{
}

/* Even a tick in the guest carries QEMU's own stack. */
static void
take_tick (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  const Probe *self = data;
  const KpThread *thread = kp_threads_find (self->threads, (pid_t) record->tid);
  const KpArch *arch = kp_arch_native ();
  KpRegs regs;

  if (thread != NULL && record->type == PERF_RECORD_SAMPLE && !kp_thread_knows_role (thread) &&
      kp_perf_sample_get_regs (record, arch, &regs) && regs.pc != 0)
    kp_user_stacks_submit (self->stacks, 0, record->tid, &regs, record->sample.user_stack);
}

static gboolean
go_on (gpointer data)
{
  return G_SOURCE_CONTINUE;
}

/* Runs the main loop for @least_ms, and then until the unwinder has answered. */
static void
await_stacks (const Probe *self, int least_ms)
{
  const gint64 earliest_us = kp_deadline_after (least_ms),
               latest_us = kp_deadline_after (PATIENCE_MS);
  const guint timer = g_timeout_add (PROBE_MS, go_on, NULL);

  while (g_get_monotonic_time () <
         (kp_user_stacks_is_idle (self->stacks) || kp_user_stacks_get_error (self->stacks) != NULL
              ? earliest_us
              : latest_us))
    g_main_context_iteration (NULL, TRUE);
  g_source_remove (timer);
}

/* Returns: whether any thread with no known role was running. */
static gboolean
probe_sleepers (Probe *self, KpUnwinders *unwinders, pid_t pid)
{
  static const KpUserStackCallbacks callbacks = { take_stack, ignore_gap };
  g_autoptr (GPtrArray) threads = kp_threads_list (self->threads);
  gboolean has_any_run = FALSE;

  for (guint i = 0; i < threads->len; i++) {
    const KpThread *thread = g_ptr_array_index (threads, i);
    g_auto (KpSleeper) sleeper = { thread->tid };

    if (kp_thread_knows_role (thread))
      continue;
    if (self->stacks == NULL)
      self->stacks = kp_user_stacks_new (unwinders, pid, 0, &callbacks, self->threads);
    if (!kp_sleeper_read (&sleeper, kp_arch_native ()))
      has_any_run = TRUE;
    else if (sleeper.regs.pc != 0)
      kp_user_stacks_submit (self->stacks, 0, thread->tid, &sleeper.regs,
                             kp_cursor_for_bytes (sleeper.stack));
  }
  if (self->stacks != NULL)
    await_stacks (self, 0);
  return has_any_run && kp_user_stacks_get_error (self->stacks) == NULL;
}

static void
probe_runners (Probe *self, KpUnwinders *unwinders, pid_t pid)
{
  g_autoptr (KpEvents) events = kp_events_new (pid, 1, kp_arch_native (), PROBE_HZ, NULL);

  if (events == NULL)
    return;
  kp_events_route (events, pid, 0);
  if (!kp_events_add_clock (events, -1, take_tick, self, NULL) ||
      !kp_events_follow (events, pid, NULL))
    return;
  for (guint i = 0; i < MAX_PROBES && probe_sleepers (self, unwinders, pid); i++) {
    await_stacks (self, PROBE_MS);
    kp_events_deliver (events, TRUE, G_MAXUINT64);
  }
  await_stacks (self, 0);
}

KpThreads *
kp_role_probe (KpUnwinders *unwinders, pid_t pid)
{
  g_autoptr (GArray) helpers = kp_threads_find_helpers (pid);
  Probe self = { kp_threads_new (pid, NULL, NULL) };

  for (guint i = 0; i < helpers->len; i++)
    kp_threads_identify (self.threads, g_array_index (helpers, pid_t, i),
                         g_array_index (helpers, pid_t, i));
  if (probe_sleepers (&self, unwinders, pid))
    probe_runners (&self, unwinders, pid);
  g_clear_pointer (&self.stacks, kp_user_stacks_free);
  return self.threads;
}
