/* The VM's threads are ready to run, but other tasks have the host's CPUs. */
#include "src/analysis/findings/rules.h"

static void
advise (const KpCase *vm, const KpThread *thread, KpFinding *finding)
{
  g_autoptr (KpCpus) own = kp_case_get_cpus (vm, thread);
  g_autoptr (KpCpus) online = kp_cpus_parse (kp_case_get_fact (vm, KP_FACT_HOST_CPUS));
  g_autoptr (KpCpus) shared = kp_case_get_shared_cpus (vm);
  g_autoptr (KpCpus) barred = kp_cpus_subtract (shared->len > 0 ? shared : online, own);
  g_autofree char *own_list = kp_cpus_format (own);

  if (barred->len == 0) {
    kp_remedy_propose_in (
        vm,
        "The host has too few free CPUs: move work off it, or give this VM CPUs of its own with {}.",
        (KpVmChange){ KP_CHANGE_OWN_CPUS }, finding);
    finding->trade_off = "CPUs set aside for one VM are lost to the others, even while it idles.";
    return;
  }
  kp_finding_advise (finding, "It is pinned to CPU %s, of the host's %s.", own_list,
                     kp_case_get_fact (vm, KP_FACT_HOST_CPUS));
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_WIDEN_PIN, .thread = thread, .cpus = shared },
                     finding);
  finding->trade_off = "An unpinned thread moves between caches and NUMA nodes.";
}

/* The rules ahead have had their say on the VM's own threads, and profiler-overhead will. */
static gboolean
choose_party (const KpCase *vm, const KpQueueing *queueing, KpParty *party)
{
  const gboolean is_own_explained = kp_findings_find (vm->findings, "shared-pinning") != NULL ||
                                    kp_findings_find (vm->findings, "vcpu-overcommit") != NULL ||
                                    kp_case_weigh_profiler (vm, queueing).explains_crowding;

  *party = kp_case_blames_party (vm, queueing, KP_PARTY_OTHERS) ? KP_PARTY_OTHERS : KP_PARTY_OWN;
  return *party == KP_PARTY_OTHERS ||
         (!is_own_explained && kp_case_blames_party (vm, queueing, *party));
}

/* The main loop often works for somebody else, such as a tool that polls QEMU's monitor. */
static void
point_to_main_loop (const KpCase *vm, KpFinding *finding)
{
  const KpThread *thread =
      vm->works->len > 0 ? g_array_index (vm->works, KpThreadWork, 0).thread : NULL;
  const KpHolder busiest = kp_holder_find (
      vm->selection, thread != NULL && thread->role == KP_ROLE_MAIN ? thread->tid : 0,
      KP_STACK_EMPTY);
  g_autofree char *work =
      busiest.thread != NULL ? kp_holder_describe (&busiest, vm->selection) : NULL;

  if (work != NULL)
    kp_finding_advise (finding,
                       "Of QEMU's own threads, the busiest was %s: see whether its work is needed.",
                       work);
}

/* vhost's threads are pinned with the main loop, so they often starve together with it.
 * Returns: (transfer full): words to go on with, or none. */
static char *
mention_vhost (const KpCase *vm, const KpBudget *victim)
{
  for (guint i = 0; i < vm->budgets->len && victim->thread->role != KP_ROLE_VHOST; i++) {
    const KpBudget *budget = &g_array_index (vm->budgets, KpBudget, i);
    const guint64 queued_ns = budget->parts_ns[KP_PART_RUN_QUEUE];

    if (budget->thread->role == KP_ROLE_VHOST &&
        queued_ns > victim->parts_ns[KP_PART_RUN_QUEUE] / 2)
      return g_strdup_printf (", and %s for %s", kp_thread_get_label (budget->thread),
                              kp_budget_share (budget, queued_ns).text);
  }
  return g_strdup ("");
}

gboolean
kp_rule_cpu_contention (KpCase *vm, KpFinding *finding)
{
  const KpQueueing queueing = kp_case_measure_queueing (vm);
  const KpBudget *victim = queueing.victim;
  g_autofree char *vhost = NULL;
  gboolean is_own;
  KpParty party;

  if (!choose_party (vm, &queueing, &party))
    return FALSE;
  is_own = party == KP_PARTY_OWN;
  vhost = mention_vhost (vm, victim);
  kp_finding_describe (
      finding, kp_queueing_get_cost (&queueing, party),
      "%s waited for a host CPU for %s of its time%s. In %s of the whole VM's waiting, %s%s ran instead.",
      kp_thread_get_label (victim->thread),
      kp_budget_share (victim, victim->parts_ns[KP_PART_RUN_QUEUE]).text, vhost,
      kp_figure_share (is_own ? queueing.behind_ns[party] : queueing.worst.time_ns,
                       queueing.behind_all_ns)
          .text,
      !is_own && queueing.worst.is_vm ? "the VM " : "",
      is_own ? "this VM's other threads" : queueing.worst.name);
  kp_finding_add_evidence (finding, "run_queue_ns", victim->parts_ns[KP_PART_RUN_QUEUE]);
  kp_finding_add_evidence (finding, "whole_vm_run_queue_ns", queueing.queued_ns);
  kp_finding_add_evidence (finding, "behind_rivals_ns", queueing.behind_ns[party]);
  kp_finding_prove (finding, kp_case_match_queueing (vm, &queueing));
  kp_case_explain_queueing (vm, &queueing, party);
  if (is_own)
    point_to_main_loop (vm, finding);
  advise (vm, victim->thread, finding);
  return TRUE;
}
