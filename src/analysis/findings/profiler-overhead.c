/* kvmprof itself takes the VM's time: its processes take CPUs, and its hooks run in the VM's
 * threads. */
#include "src/analysis/findings/rules.h"

/* On a host that is short of CPU time anyway, half of this is much of the harm. */
#define LEAST_PERCENT 20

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

gboolean
kp_rule_profiler_overhead (KpCase *vm, KpFinding *finding)
{
  static const char *const hooks[] = { "bpf_trace_run*_[k]", "bpf_prog_*_[k]", NULL };
  const KpQueueing queueing = kp_case_measure_queueing (vm);
  const KpOwnCost *cost = &vm->findings->cost;
  const guint64 queue_cost_ns = kp_queueing_get_cost (&queueing, KP_PARTY_PROFILER);
  const guint64 hooks_ns = weigh_hooks (vm);
  const guint64 all_cost_ns = queue_cost_ns + hooks_ns + weigh_crowding (vm, &queueing);

  if (queueing.victim == NULL ||
      !(kp_case_blames_party (vm, &queueing, KP_PARTY_PROFILER) ||
        kp_case_reaches (vm, all_cost_ns, vm->is_starved ? LEAST_PERCENT / 2 : LEAST_PERCENT)))
    return FALSE;
  if (queue_cost_ns >= hooks_ns)
    kp_finding_describe (
        finding, all_cost_ns,
        "kvmprof itself slowed this VM. %s waited for a host CPU for %s of its time, and in %s of the whole VM's waiting, kvmprof ran instead.",
        kp_thread_get_label (queueing.victim->thread),
        kp_budget_share (queueing.victim, queueing.victim->parts_ns[KP_PART_RUN_QUEUE]).text,
        kp_figure_share (queueing.behind_ns[KP_PARTY_PROFILER], queueing.behind_all_ns).text);
  else
    kp_finding_describe (
        finding, all_cost_ns,
        "kvmprof itself slowed this VM: in %s, its BPF programs ran for %s, and its processes for %s.",
        kp_figure_time (vm->duration_ns).text, kp_figure_time (cost->bpf_ns).text,
        kp_figure_time (cost->recorder_ns + cost->reader_ns).text);
  kp_finding_add_evidence (finding, "run_queue_ns", queueing.victim->parts_ns[KP_PART_RUN_QUEUE]);
  kp_finding_add_evidence (finding, "behind_kvmprof_ns", cost->queued_ns);
  if (cost->has_bpf_time)
    kp_finding_add_evidence (finding, "bpf_ns", cost->bpf_ns);
  kp_finding_prove (finding, queue_cost_ns >= hooks_ns
                                 ? kp_case_match_queueing (vm, &queueing)
                                 : kp_case_match (vm, KP_EVENT_CPU, KP_ANY_ROLE, hooks));
  kp_case_explain_queueing (vm, &queueing, KP_PARTY_PROFILER);
  kp_finding_advise (
      finding, "Record with a lower -F, a lower --max-exit-rate or --guest-stacks off; or keep "
               "kvmprof off the VM's CPUs, with taskset.");
  finding->trade_off = "The profile then has less detail. Without kvmprof, this loss is gone.";
  return TRUE;
}
