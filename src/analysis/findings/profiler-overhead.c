/* kvmprof itself takes the VM's time: its processes take CPUs, and its hooks run in the VM's
 * threads. */
#include "src/analysis/findings/rules.h"

/* On a host that is short of CPU time anyway, half of this is much of the harm. */
#define LEAST_PERCENT 20

gboolean
kp_rule_profiler_overhead (KpCase *vm, KpFinding *finding)
{
  static const char *const hooks[] = { "bpf_trace_run*_[k]", "bpf_prog_*_[k]", NULL };
  const KpQueueing queueing = kp_case_measure_queueing (vm);
  const KpOwnCost *cost = &vm->findings->cost;
  const KpProfilerToll toll = kp_case_weigh_profiler (vm, &queueing);

  if (queueing.victim == NULL ||
      !(kp_case_blames_party (vm, &queueing, KP_PARTY_PROFILER) || toll.explains_crowding ||
        kp_case_reaches (vm, toll.all_ns, vm->is_starved ? LEAST_PERCENT / 2 : LEAST_PERCENT)))
    return FALSE;
  if (toll.queue_ns >= toll.hooks_ns)
    kp_finding_describe (
        finding, toll.all_ns,
        "kvmprof itself slowed this VM. %s waited for a host CPU for %s of its time, and in %s of the whole VM's waiting, kvmprof ran instead.",
        kp_thread_get_label (queueing.victim->thread),
        kp_budget_share (queueing.victim, queueing.victim->parts_ns[KP_PART_RUN_QUEUE]).text,
        kp_figure_share (queueing.behind_ns[KP_PARTY_PROFILER], queueing.behind_all_ns).text);
  else
    kp_finding_describe (
        finding, toll.all_ns,
        "kvmprof itself slowed this VM: in %s, its BPF programs ran for %s, and its processes for %s.",
        kp_figure_time (vm->duration_ns).text, kp_figure_time (cost->bpf_ns).text,
        kp_figure_time (cost->recorder_ns + cost->reader_ns).text);
  kp_finding_add_evidence (finding, "run_queue_ns", queueing.victim->parts_ns[KP_PART_RUN_QUEUE]);
  kp_finding_add_evidence (finding, "behind_kvmprof_ns", cost->queued_ns);
  if (cost->has_bpf_time)
    kp_finding_add_evidence (finding, "bpf_ns", cost->bpf_ns);
  kp_finding_prove (finding, toll.queue_ns >= toll.hooks_ns
                                 ? kp_case_match_queueing (vm, &queueing)
                                 : kp_case_match (vm, KP_EVENT_CPU, KP_ANY_ROLE, hooks));
  kp_case_explain_queueing (vm, &queueing, KP_PARTY_PROFILER);
  if (toll.explains_crowding)
    kp_case_explain_queueing (vm, &queueing, KP_PARTY_OWN);
  kp_finding_advise (
      finding, "Record with a lower -F, a lower --max-exit-rate or --guest-stacks off; or keep "
               "kvmprof off the VM's CPUs, with taskset.");
  finding->trade_off = "The profile then has less detail. Without kvmprof, this loss is gone.";
  return TRUE;
}
