/* Why a VM is paused. That is asked at both ends of a recording, and in between only at a mark that
 * finds all its vCPUs asleep in QEMU. */
#include "host/collect/schedule.h"

typedef struct {
  gboolean has_parked_vcpu; /* At this mark. */
  gboolean has_live_vcpu;
  gboolean was_paused;
  guint64 n_sightings;
} Pauses;

typedef struct {
  KpVm *vm;
  char *reason; /* (nullable) */
} Question;

static gpointer
add (KpCollection *vm)
{
  return g_new0 (Pauses, 1);
}

static void
look_for_pause (gpointer data)
{
  Question *question = data;

  if (!kp_vm_has_exited (question->vm))
    question->reason = kp_vm_explain_pause (question->vm);
}

static void
question_free (gpointer data)
{
  Question *question = data;

  kp_vm_free (question->vm);
  g_free (question->reason);
  g_free (question);
}

/* Every domain begins paused, which is a fault only if it lasts to the recording's end. */
static void
take_answer_at_end (gpointer question, gpointer data)
{
  const char *reason = ((Question *) question)->reason;
  const KpCollection *vm = data;
  Pauses *self = vm->states[KP_SUBJECT_PAUSES];

  if (reason == NULL && self->was_paused)
    kp_collection_set_fact (vm, KP_FACT_RESUMED, "yes");
  if (vm->phase != KP_COLLECTION_ENDING && g_strcmp0 (reason, KP_PAUSED_TO_START) == 0)
    return;
  kp_collection_set_fact (vm, KP_FACT_PAUSED, reason);
  self->was_paused = reason != NULL;
}

/* A count's first row is only its baseline. */
static void
take_sighting (gpointer question, gpointer data)
{
  const char *reason = ((Question *) question)->reason;
  const KpCollection *vm = data;
  Pauses *self = vm->states[KP_SUBJECT_PAUSES];

  if (reason == NULL)
    return;
  kp_collection_add_count (vm, KP_SUBJECT_PAUSES, KP_TALLY_PAUSE, reason,
                           (KpCountRow){ self->n_sightings });
  kp_collection_add_count (vm, KP_SUBJECT_PAUSES, KP_TALLY_PAUSE, reason,
                           (KpCountRow){ ++self->n_sightings });
}

static void
put_question (KpCollection *vm, const KpErrand *errand)
{
  kp_errands_add (vm->libvirt_errands, errand,
                  g_memdup2 (&(Question){ kp_vm_ref (vm->vm) }, sizeof (Question)));
}

static void
ask (KpCollection *vm)
{
  static const KpErrand asking = { look_for_pause, take_answer_at_end, question_free };

  put_question (vm, &asking);
}

void
kp_pauses_take_clock (KpCollection *vm, guint32 tid, const KpThreadClock *clock)
{
  const KpThread *thread = kp_threads_find (vm->threads, (pid_t) tid);
  Pauses *self = vm->states[KP_SUBJECT_PAUSES];

  if (self == NULL || thread == NULL || thread->role != KP_ROLE_VCPU || clock->died_ns != 0)
    return;
  if (clock->state == KP_STATE_IDLE && clock->phase == KP_STATE_RUNNING)
    self->has_parked_vcpu = TRUE;
  else
    self->has_live_vcpu = TRUE;
}

static void
read_vm (KpCollection *vm)
{
  static const KpErrand sighting = { look_for_pause, take_sighting, question_free };
  Pauses *self = vm->states[KP_SUBJECT_PAUSES];

  if (self->has_parked_vcpu && !self->has_live_vcpu && vm->ended_by == NULL &&
      kp_vm_get_domain (vm->vm) != NULL && kp_errands_count (vm->libvirt_errands) == 0)
    put_question (vm, &sighting);
  self->has_parked_vcpu = self->has_live_vcpu = FALSE;
}

const KpCollectSubject kp_collect_pauses = { .add = add, g_free, ask, .read = read_vm };
