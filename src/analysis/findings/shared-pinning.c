/* A vCPU and a thread that does its I/O are pinned to the same CPUs, and wait for each other. */
#include "src/analysis/findings/rules.h"

#define LEAST_WORK_PERCENT 5

static KpCpus *
list_vcpus_cpus (const KpCase *vm)
{
  KpCpus *all = kp_cpus_parse (NULL);

  for (guint i = 0; i < vm->budgets->len; i++) {
    const KpThread *thread = g_array_index (vm->budgets, KpBudget, i).thread;
    g_autoptr (KpCpus) own = thread->role == KP_ROLE_VCPU ? kp_case_get_cpus (vm, thread) : NULL;

    if (own != NULL)
      kp_cpus_add (all, own);
  }
  return all;
}

/* Returns: (nullable): the busiest I/O thread that has no CPU but the vCPUs', and is barred from
 * one that it could have. Budgets are in the order of their work. */
static const KpBudget *
find_sharer (const KpCase *vm, const KpCpus *vcpus_cpus)
{
  g_autoptr (KpCpus) online = kp_cpus_parse (kp_case_get_fact (vm, KP_FACT_HOST_CPUS));
  g_autoptr (KpCpus) shared = kp_case_get_shared_cpus (vm);
  g_autoptr (KpCpus) elsewhere = kp_cpus_subtract (shared->len > 0 ? shared : online, vcpus_cpus);

  for (guint i = 0; i < vm->budgets->len && elsewhere->len > 0; i++) {
    const KpBudget *budget = &g_array_index (vm->budgets, KpBudget, i);
    g_autoptr (KpCpus) own = kp_case_get_cpus (vm, budget->thread);
    g_autoptr (KpCpus) apart = kp_cpus_subtract (own, vcpus_cpus);

    /* Workers take their CPUs from the thread that starts them. */
    if (budget->thread->role != KP_ROLE_VCPU && budget->thread->role != KP_ROLE_WORKER &&
        kp_thread_serves_guest (budget->thread) && apart->len == 0 &&
        kp_case_reaches (vm, budget->parts_ns[KP_PART_RUNNING], LEAST_WORK_PERCENT))
      return budget;
  }
  return NULL;
}

gboolean
kp_rule_shared_pinning (KpCase *vm, KpFinding *finding)
{
  const KpQueueing queueing = kp_case_measure_queueing (vm);
  g_autoptr (KpCpus) vcpus_cpus = list_vcpus_cpus (vm);
  g_autoptr (KpCpus) shared = kp_case_get_shared_cpus (vm);
  g_autoptr (KpCpus) elsewhere = kp_cpus_subtract (shared, vcpus_cpus);
  g_autofree char *list = kp_cpus_format (vcpus_cpus);
  const KpBudget *sharer =
      kp_case_blames_party (vm, &queueing, KP_PARTY_OWN) ? find_sharer (vm, vcpus_cpus) : NULL;

  if (sharer == NULL)
    return FALSE;
  kp_finding_describe (
      finding, kp_queueing_get_cost (&queueing, KP_PARTY_OWN),
      "%s is pinned onto the vCPUs' CPU %s, so they queue behind each other: %s for %s of its time.",
      kp_thread_get_label (sharer->thread), list, kp_thread_get_label (queueing.victim->thread),
      kp_budget_share (queueing.victim, queueing.victim->parts_ns[KP_PART_RUN_QUEUE]).text);
  kp_finding_add_evidence (finding, "run_queue_ns", queueing.victim->parts_ns[KP_PART_RUN_QUEUE]);
  kp_finding_add_evidence (finding, "behind_own_threads_ns", queueing.behind_ns[KP_PARTY_OWN]);
  kp_finding_prove (finding, kp_case_match_queueing (vm, &queueing));
  kp_case_explain_queueing (vm, &queueing, KP_PARTY_OWN);
  kp_remedy_propose (
      vm, (KpVmChange){ KP_CHANGE_PIN_APART, .thread = sharer->thread, .cpus = elsewhere },
      finding);
  finding->trade_off = "It then shares CPUs with the host's other work.";
  return TRUE;
}
