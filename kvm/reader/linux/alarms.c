#include "kvm/reader/linux/alarms.h"

#include "kvm/reader/linux/accounts.h"
#include "kvm/reader/linux/cpus.h"
#include "src/base/time.h"

typedef struct {
  guint64 n_switches;
  guint64 since_ns; /* 0 unless its stopper is waiting. */
} Cpu;

struct _KpAlarms {
  const KpTasks *tasks;
  guint64 panic_gva; /* Of the number of the CPU that has panicked. */
  guint64 queues_gva;
  guint32 queue_switches, queue_stopper;
  Cpu *cpus; /* NULL if lockups can't be told. */
};

KpAlarms *
kp_alarms_new (const KpTasks *tasks)
{
  const KpKallsyms *symbols = kp_kernel_get_symbols (tasks->kernel);
  KpAlarms *self = g_new0 (KpAlarms, 1);
  const KpWantedMember wanted[] = {
    { &self->queue_switches, "rq", "nr_switches" },
    { &self->queue_stopper, "rq", "stop" },
  };

  self->tasks = tasks;
  self->panic_gva = kp_layout_find_symbol (symbols, "panic_cpu");
  if (kp_kallsyms_find (symbols, "runqueues", &self->queues_gva) &&
      kp_kernel_types_find_offsets (kp_kernel_get_types (tasks->kernel), wanted,
                                    G_N_ELEMENTS (wanted)))
    self->cpus = g_new0 (Cpu, tasks->guest->block.n_cpus);
  return self;
}

void
kp_alarms_free (KpAlarms *self)
{
  if (self == NULL)
    return;
  g_free (self->cpus);
  g_free (self);
}

/* Every few seconds the kernel's own watchdog wakes a CPU's stopper, which outranks all other
 * tasks. Only code that never lets the scheduler in can keep it waiting. */
static gboolean
is_locked_up (const KpAlarms *self, guint index)
{
  KpGlance *glance = self->tasks->glance;
  const guint64 queue_gva = kp_cpus_locate (glance, self->tasks->guest, index, self->queues_gva);
  const guint64 n_switches = kp_glance_u64 (glance, queue_gva + self->queue_switches);
  const guint64 stopper_gva = kp_glance_u64 (glance, queue_gva + self->queue_stopper);
  Cpu *cpu = &self->cpus[index];

  kp_glance_take_failure (glance);
  if (stopper_gva == 0 ||
      kp_glance_u32 (glance, stopper_gva + self->tasks->layout->task_state) != 0 ||
      kp_glance_take_failure (glance))
    *cpu = (Cpu){ 0 };
  else if (cpu->since_ns == 0 || cpu->n_switches != n_switches)
    *cpu = (Cpu){ n_switches, kp_now_ns () };
  return cpu->since_ns != 0 && kp_now_ns () - cpu->since_ns >= KP_STUCK_NS - KP_NS_PER_S / 2;
}

static void
note (const KpAlarms *self, guint cpu, KpNotedKind kind, KpSurvey *survey)
{
  const KpTasks *tasks = self->tasks;
  const guint64 place_gva =
      kp_cpus_locate (tasks->glance, tasks->guest, cpu, tasks->guest->current_task);

  if (survey->n_tasks < KP_MAX_NOTED_TASKS - KP_N_HOLDERS)
    survey->tasks[survey->n_tasks++] =
        kp_tasks_note (tasks, kp_glance_u64 (tasks->glance, place_gva), kind);
}

void
kp_alarms_read (KpAlarms *self, KpSurvey *survey)
{
  const guint n_cpus = self->tasks->guest->block.n_cpus;
  guint32 panicked;

  if (self->panic_gva != 0 &&
      kp_memory_read (kp_glance_get_memory (self->tasks->glance), self->panic_gva, &panicked,
                      sizeof panicked) &&
      panicked < n_cpus) {
    note (self, panicked, KP_NOTED_PANIC, survey);
    return;
  }
  for (guint cpu = 0; cpu < n_cpus && self->cpus != NULL; cpu++)
    if (is_locked_up (self, cpu))
      note (self, cpu, KP_NOTED_LOCKUP, survey);
}
