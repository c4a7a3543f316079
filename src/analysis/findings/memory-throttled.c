/* A cgroup's memory limit makes the vCPUs reclaim memory, or sleep, each time that they need more.
 */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 5

gboolean
kp_rule_memory_throttled (KpCase *vm, KpFinding *finding)
{
  static const char *const throttling[] = { "*mem_cgroup_handle_over_high_[k]",
                                            "try_to_free_mem_cgroup_pages_[k]",
                                            "mem_cgroup_oom*_[k]", NULL };
  const KpMatch match = kp_case_match_wall_time (vm, KP_VCPUS, throttling);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, match.weight_ns);

  if (vm->are_page_faults_explained || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "A cgroup's limit on memory took %s of the vCPUs' time, in reclaiming and in forced sleeps.",
      kp_case_share_vcpu_time (vm, match.weight_ns).text);
  kp_finding_add_evidence (finding, "memory_limit_ns", match.weight_ns);
  kp_finding_prove (finding, match);
  kp_case_explain_page_faults (vm);
  if (!kp_remedy_lift_memory_limit (vm, finding))
    kp_remedy_propose (
        vm, (KpVmChange){ KP_CHANGE_MEMORY_LIMIT, .limit = &(KpLimit){ .file = "memory.max" } },
        finding);
  return TRUE;
}
