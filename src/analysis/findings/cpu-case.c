#include "src/analysis/findings/cpu-case.h"

#include "src/analysis/findings/disk-case.h"
#include "src/analysis/findings/finding.h"
#include "src/analysis/findings/remedy.h"
#include "src/analysis/findings/stall-case.h"
#include "src/profile/facts.h"

#define LEAST_PERCENT 20

KpQueueing
kp_case_measure_queueing (const KpCase *self)
{
  g_autoptr (GArray) rivals = kp_rivals_measure (self->selection);
  KpQueueing queueing = { NULL };

  queueing.victim = kp_case_find_victim (self, KP_PART_RUN_QUEUE, &queueing.cost_ns);
  /* The guest may move its work from vCPU to vCPU, so that none of them waits for long. */
  queueing.cost_ns = MAX (queueing.cost_ns,
                          kp_case_weigh_vcpu_time (self, self->vcpus.parts_ns[KP_PART_RUN_QUEUE]));
  for (guint i = 0; i < rivals->len; i++) {
    const KpRival *rival = &g_array_index (rivals, KpRival, i);

    queueing.behind_ns[rival->party] += rival->time_ns;
    queueing.behind_all_ns += rival->time_ns;
    if (rival->party == KP_PARTY_OTHERS && queueing.worst.name == NULL)
      queueing.worst = *rival;
  }
  for (guint i = 0; i < self->budgets->len; i++)
    queueing.queued_ns += g_array_index (self->budgets, KpBudget, i).parts_ns[KP_PART_RUN_QUEUE];
  return queueing;
}

/* Behind the idle task there is no rival, and nothing that a remedy would save. */
static guint64
share_out (const KpQueueing *self, guint64 time_ns, guint64 behind_ns)
{
  return kp_scale_down (time_ns, behind_ns, MAX (self->queued_ns, self->behind_all_ns));
}

guint64
kp_queueing_get_cost (const KpQueueing *self, KpParty party)
{
  return share_out (self, self->cost_ns, self->behind_ns[party]);
}

static gboolean
is_largest (const KpQueueing *self, KpParty party)
{
  for (KpParty other = 0; other < KP_N_PARTIES; other++)
    if (self->behind_ns[other] > self->behind_ns[party])
      return FALSE;
  return self->behind_ns[party] > 0;
}

/* A vCPU's wait that rivals nearly fill must not pass for an unexplained loss. */
static gboolean
have_rivals_harmed (const KpCase *self, const KpQueueing *queueing)
{
  const guint64 vcpus_ns = kp_case_weigh_vcpu_time (self, self->vcpus.parts_ns[KP_PART_RUN_QUEUE]);

  return kp_case_reaches (self, share_out (queueing, queueing->cost_ns, queueing->behind_all_ns),
                          kp_case_reaches (self, vcpus_ns, LEAST_PERCENT) ? LEAST_PERCENT * 3 / 4
                                                                          : LEAST_PERCENT) ||
         kp_case_find_stall (self, KP_CAUSE_NO_CPU) != NULL;
}

gboolean
kp_case_blames_party (const KpCase *self, const KpQueueing *queueing, KpParty party)
{
  return queueing->victim != NULL &&
         (kp_case_reaches (self, kp_queueing_get_cost (queueing, party), LEAST_PERCENT) ||
          (is_largest (queueing, party) && have_rivals_harmed (self, queueing)));
}

static guint64
measure_running (const KpBudget *budget)
{
  return budget->parts_ns[KP_PART_GUEST] + budget->parts_ns[KP_PART_KVM] +
         budget->parts_ns[KP_PART_RUNNING];
}

/* While kvmprof has a CPU, the VM's threads crowd onto the others, and wait behind one another.
 * Returns: its part in that, which goes by its CPU time beside theirs. */
static guint64
weigh_crowding (const KpCase *vm, const KpQueueing *queueing)
{
  const KpOwnCost *cost = &vm->findings->cost;
  const guint64 own_ns = cost->recorder_ns + cost->reader_ns;
  guint64 all_ns = own_ns;

  for (guint i = 0; i < vm->budgets->len; i++)
    all_ns += measure_running (&g_array_index (vm->budgets, KpBudget, i));
  return cost->is_shared || !kp_case_blames_party (vm, queueing, KP_PARTY_OWN)
             ? 0
             : kp_scale_down (kp_queueing_get_cost (queueing, KP_PARTY_OWN), own_ns, all_ns);
}

/* Returns: the busiest thread's part of the time in BPF, since that thread sets the pace. */
static guint64
weigh_hooks (const KpCase *vm)
{
  const KpOwnCost *cost = &vm->findings->cost;
  guint64 all_ns = 0, most_ns = 0;

  for (guint i = 0; i < vm->budgets->len; i++) {
    const KpBudget *budget = &g_array_index (vm->budgets, KpBudget, i);
    const guint64 running_ns = measure_running (budget);

    all_ns += running_ns;
    most_ns = MAX (most_ns, running_ns / MAX (budget->n_threads, 1));
  }
  return cost->is_shared ? 0 : kp_scale_down (most_ns, cost->bpf_ns, all_ns);
}

KpProfilerToll
kp_case_weigh_profiler (const KpCase *self, const KpQueueing *queueing)
{
  const guint64 crowding_ns = weigh_crowding (self, queueing);
  const guint64 own_ns = kp_queueing_get_cost (queueing, KP_PARTY_OWN);
  KpProfilerToll toll = { kp_queueing_get_cost (queueing, KP_PARTY_PROFILER), weigh_hooks (self) };

  toll.all_ns = toll.queue_ns + toll.hooks_ns + crowding_ns;
  toll.explains_crowding = crowding_ns > 0 && toll.all_ns > own_ns - crowding_ns &&
                           !kp_case_reaches (self, own_ns, LEAST_PERCENT);
  return toll;
}

typedef struct {
  guint flags;
  const KpThread *thread;
} Queue;

static gboolean
is_in_queue (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const Queue *queue = data;

  return (total->flags & KP_EVENT_THROTTLED) == queue->flags &&
         (queue->thread != NULL ? kp_thread_is_namesake (total->thread, queue->thread)
                                : total->thread->role == KP_ROLE_VCPU);
}

KpMatch
kp_case_match_queue (const KpCase *self, KpBudgetPart part, const KpThread *thread)
{
  return kp_case_match_if (self, KP_EVENT_QUEUE, is_in_queue,
                           &(Queue){ part == KP_PART_THROTTLED ? KP_EVENT_THROTTLED : 0, thread });
}

KpMatch
kp_case_match_queueing (const KpCase *self, const KpQueueing *queueing)
{
  const gboolean is_victims = queueing->victim->parts_ns[KP_PART_RUN_QUEUE] >= queueing->cost_ns;

  return kp_case_match_queue (self, KP_PART_RUN_QUEUE,
                              is_victims ? queueing->victim->thread : NULL);
}

void
kp_case_explain_starving (KpCase *self)
{
  static const char *const switches[] = { "HLT",
                                          "IDLE_HLT",
                                          "INTR",
                                          "EXTERNAL_INTERRUPT",
                                          "PAUSE",
                                          "PAUSE_INSTRUCTION",
                                          "PREEMPTION_TIMER",
                                          NULL };

  self->is_starved = TRUE;
  kp_case_explain_reasons (self, switches);
}

/* The party with the largest part answers for the small ones too. */
void
kp_case_explain_queueing (KpCase *self, const KpQueueing *queueing, KpParty party)
{
  const gboolean is_main = is_largest (queueing, party);

  kp_case_explain_part (self, KP_PART_RUN_QUEUE,
                        share_out (queueing, self->vcpus.parts_ns[KP_PART_RUN_QUEUE],
                                   is_main ? queueing->behind_all_ns : queueing->behind_ns[party]));
  if (is_main)
    kp_case_explain_stalls (self, KP_CAUSE_NO_CPU);
  kp_case_explain_starving (self);
}

KpCpus *
kp_case_get_cpus (const KpCase *self, const KpThread *thread)
{
  g_autofree char *pins = g_strconcat (";", kp_case_get_fact (self, KP_FACT_PINNING), NULL);
  g_autofree char *prefix = g_strdup_printf (";%u=", thread->tid);
  const char *pin = strstr (pins, prefix);

  return kp_cpus_parse (pin != NULL ? pin + strlen (prefix)
                                    : kp_case_get_fact (self, KP_FACT_HOST_CPUS));
}

KpCpus *
kp_case_get_shared_cpus (const KpCase *self)
{
  return kp_cpus_parse (kp_case_get_fact (self, KP_FACT_SHARED_CPUS));
}
