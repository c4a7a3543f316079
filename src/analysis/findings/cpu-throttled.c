/* A cgroup's CPU quota keeps the VM's threads off the CPU. */
#include "src/analysis/findings/rules.h"
#include "src/profile/cgroup-limits.h"
#include "src/profile/tallies.h"

#define LEAST_PERCENT 10

static void
advise (const KpCase *vm, KpFinding *finding)
{
  static const char *const files[] = { "cpu.max", KP_V1_CPU_QUOTA, NULL };
  const KpLimit limit = kp_remedy_find_limit (vm, files, KP_CGROUP_THROTTLINGS);

  finding->trade_off = "The VM can then take CPU time from its neighbours.";
  if (limit.folder != NULL)
    kp_finding_add_evidence (finding, "throttled_periods", limit.n_hits);
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_CPU_QUOTA, .limit = &limit }, finding);
}

gboolean
kp_rule_cpu_throttled (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns = 0;
  const KpBudget *victim = kp_case_find_victim (vm, KP_PART_THROTTLED, &cost_ns);

  if (victim == NULL || (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT) &&
                         kp_case_find_stall (vm, KP_CAUSE_CPU_QUOTA) == NULL))
    return FALSE;
  kp_finding_describe (finding, cost_ns, "A CPU quota kept %s off the CPU for %s of its time.",
                       kp_thread_get_label (victim->thread),
                       kp_budget_share (victim, victim->parts_ns[KP_PART_THROTTLED]).text);
  kp_finding_add_evidence (finding, "throttled_ns", victim->parts_ns[KP_PART_THROTTLED]);
  kp_finding_prove (finding, kp_case_match_queue (vm, KP_PART_THROTTLED, victim->thread));
  kp_case_explain_part (vm, KP_PART_THROTTLED, G_MAXUINT64);
  kp_case_explain_stalls (vm, KP_CAUSE_CPU_QUOTA);
  kp_case_explain_starving (vm);
  advise (vm, finding);
  return TRUE;
}
