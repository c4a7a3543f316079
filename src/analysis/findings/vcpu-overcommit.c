/* The VM has more busy vCPUs than host CPUs to run them on, so they preempt each other. */
#include "src/analysis/findings/rules.h"

#define LEAST_BUSY_PERCENT 25
#define MAX_REPINNED 8

/* A guest spins or sleeps in these while another vCPU has what it needs. */
static KpMatch
match_lock_waits (const KpCase *vm)
{
  static const char *const spinning[] = { "*queued_spin_lock_slowpath_[g]",
                                          "queued_*_lock_slowpath_[g]",
                                          "smp_call_function_*_[g]",
                                          "*_spin_on_owner_[g]",
                                          "osq_lock_[g]",
                                          "[exit: PAUSE*]",
                                          NULL };

  return kp_case_match_wall_time (vm, KP_VCPUS, spinning);
}

/* Adds their CPUs to @cpus. Returns: (transfer container): the threads of the busy vCPUs. */
static GPtrArray *
list_busy_vcpus (const KpCase *vm, KpCpus *cpus)
{
  g_autoptr (GArray) budgets = kp_budgets_measure (vm->selection, FALSE);
  GPtrArray *busy = g_ptr_array_new ();

  for (guint i = 0; i < budgets->len; i++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, i);
    g_autoptr (KpCpus) own = NULL;

    if (budget->thread->role != KP_ROLE_VCPU ||
        !kp_case_reaches (vm, kp_excess (budget->wall_ns, budget->parts_ns[KP_PART_IDLE]),
                          LEAST_BUSY_PERCENT))
      continue;
    own = kp_case_get_cpus (vm, budget->thread);
    kp_cpus_add (cpus, own);
    g_ptr_array_add (busy, (gpointer) budget->thread);
  }
  return busy;
}

static void
advise (const KpCase *vm, const GPtrArray *busy, const KpCpus *cpus, KpFinding *finding)
{
  g_autoptr (KpCpus) shared = kp_case_get_shared_cpus (vm);
  g_autofree char *n_cpus = g_strdup_printf ("%u", cpus->len);

  kp_remedy_propose_in (vm, "Lower {} to {value}, or give it more host CPUs.",
                        (KpVmChange){ KP_CHANGE_VCPUS, .value = n_cpus }, finding);
  for (guint i = 0; i < busy->len && busy->len <= MAX_REPINNED && shared->len > cpus->len; i++)
    kp_remedy_propose (
        vm, (KpVmChange){ KP_CHANGE_MOVE_THREAD, .thread = busy->pdata[i], .cpus = shared },
        finding);
  finding->trade_off = "Fewer vCPUs need a restart, and more host CPUs are taken from other work.";
}

gboolean
kp_rule_vcpu_overcommit (KpCase *vm, KpFinding *finding)
{
  const KpQueueing queueing = kp_case_measure_queueing (vm);
  const guint64 queued_ns = vm->vcpus.parts_ns[KP_PART_RUN_QUEUE];
  g_autoptr (KpCpus) cpus = kp_cpus_parse (NULL);
  g_autoptr (GPtrArray) busy = list_busy_vcpus (vm, cpus);
  g_autofree char *locks = NULL;
  KpMatch match;

  if (cpus->len == 0 || busy->len <= cpus->len ||
      !kp_case_blames_party (vm, &queueing, KP_PARTY_OWN))
    return FALSE;
  match = match_lock_waits (vm);
  locks = g_strdup_printf (" The guest spent %s waiting on vCPUs that may have been preempted.",
                           kp_figure_time (match.weight_ns).text);
  kp_finding_describe (finding, kp_queueing_get_cost (&queueing, KP_PARTY_OWN),
                       "%u busy vCPUs share %u host CPU%s, and queued for %s of the vCPUs' time.%s",
                       busy->len, cpus->len, cpus->len > 1 ? "s" : "",
                       kp_case_share_vcpu_time (vm, queued_ns).text,
                       match.weight_ns > 0 ? locks : "");
  kp_finding_add_evidence (finding, "run_queue_ns", queued_ns);
  kp_finding_add_evidence (finding, "guest_lock_wait_ns", match.weight_ns);
  kp_finding_prove (finding,
                    kp_match_choose (kp_case_match_queue (vm, KP_PART_RUN_QUEUE, NULL),
                                     kp_case_match_queueing (vm, &queueing), finding->cost_ns));
  kp_case_explain_queueing (vm, &queueing, KP_PARTY_OWN);
  advise (vm, busy, cpus, finding);
  return TRUE;
}
