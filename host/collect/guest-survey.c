/* The guest's own counters and its tasks' waits. Its reader measures both; this tells it when to
 * sample the tasks, and feeds what it answers at each poll. */
#include "host/collect/subject.h"

/* A round for so many ticks of the clock, so that a lower rate lowers this cost too. */
#define TICKS_PER_ROUND 12
#define MAX_ROUNDS_PER_S 8
#define CALM_ROUNDS_PER_S 2

typedef struct {
  GSource source;
  const KpCollection *vm;
  gboolean is_calm; /* By the last answer. A guest with no tasks to sample counts so too. */
} Timer;

/* No fixed beat, which a task's own could keep step with. */
static void
plan_round (Timer *self)
{
  const guint ticks_per_s =
      self->vm->collector->options.frequency_hz / self->vm->strides[KP_SHED_TICKS];
  const gint32 rate = CLAMP (ticks_per_s / TICKS_PER_ROUND, 1,
                             self->is_calm ? CALM_ROUNDS_PER_S : MAX_ROUNDS_PER_S);
  const gint32 mean_us = G_USEC_PER_SEC / rate;

  g_source_set_ready_time (&self->source, g_get_monotonic_time () +
                                              g_random_int_range (mean_us / 4, 7 * mean_us / 4));
}

static gboolean
ask_for_round (GSource *timer, GSourceFunc unused, gpointer unused_data)
{
  const KpCollection *vm = ((Timer *) timer)->vm;

  if (vm->uses_kvm && (vm->phase == KP_COLLECTION_STARTING || vm->phase == KP_COLLECTION_RUNNING))
    kp_guest_submit (vm->guest, KP_NO_SAMPLE, &(KpGuestSample){ .kind = KP_SAMPLE_ROUND });
  plan_round ((Timer *) timer);
  return G_SOURCE_CONTINUE;
}

static gpointer
add (KpCollection *vm)
{
  static GSourceFuncs timer_funcs = { .dispatch = ask_for_round };
  Timer *timer;

  if (vm->guest == NULL || !kp_collector_takes_snapshots (vm->collector))
    return NULL;
  timer = (Timer *) g_source_new (&timer_funcs, sizeof *timer);
  timer->vm = vm;
  plan_round (timer);
  g_source_attach (&timer->source, g_main_context_get_thread_default ());
  return timer;
}

static void
remove_vm (gpointer timer)
{
  g_source_destroy (timer);
  g_source_unref (timer);
}

static void
feed_counters (const KpCollection *vm, const KpSurvey *survey)
{
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_COUNTERS,
                                      KP_GUEST_COUNTERS_ANSWER, kp_now_ns (),
                                      KP_ROW (survey->counters) });
  for (const KpCgroupReading *cgroup = survey->cgroups;
       cgroup < survey->cgroups + survey->n_cgroups; cgroup++)
    kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_COUNTERS,
                                        KP_GUEST_COUNTERS_CGROUP, .texts = { cgroup->path },
                                        KP_ROW (cgroup->row) });
  for (const KpNotedTask *task = survey->tasks; task < survey->tasks + survey->n_tasks; task++)
    kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_COUNTERS,
                                        KP_GUEST_COUNTERS_TASK, .texts = { task->name },
                                        KP_ROW (task->row) });
}

/* Waits are fed even before the first mark, since their stacks are told only once. */
void
kp_collection_take_survey (gpointer data, const KpSurvey *survey)
{
  const KpCollection *vm = data;
  Timer *timer = vm->states[KP_SUBJECT_GUEST_WAITS];

  if (timer != NULL)
    timer->is_calm = survey->is_calm || survey->n_rounds == 0;
  if (vm->phase > KP_COLLECTION_STARTING)
    feed_counters (vm, survey);
  kp_collection_feed (vm,
                      &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_WAITS, KP_GUEST_WAITS_ANSWER,
                                  kp_now_ns (), KP_ROW ((KpCountRow){ survey->n_rounds }) });
}

void
kp_collection_take_guest_wait (gpointer vm, const KpGuestWaitRow *wait, const KpFrame *frames,
                               guint n_frames)
{
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_WAITS,
                                      KP_GUEST_WAITS_WAIT, KP_ROW (*wait), frames, n_frames });
}

const KpCollectSubject kp_collect_guest_survey = { .add = add, .remove = remove_vm };
