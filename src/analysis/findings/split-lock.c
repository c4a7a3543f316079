/* The guest's atomic operations cross cache lines, and the host punishes each with a delay. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 5

gboolean
kp_rule_split_lock (KpCase *vm, KpFinding *finding)
{
  static const char *const delays[] = { "handle_guest_split_lock_[k]", "split_lock_warn_[k]",
                                        "[exit: BUS_LOCK]", NULL };
  const KpMatch match = kp_case_match_wall_time (vm, KP_VCPUS, delays);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, match.weight_ns);

  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "The guest takes split locks, and the host's delays for those took %s of the vCPUs' time.",
      kp_case_share_vcpu_time (vm, match.weight_ns).text);
  kp_finding_add_evidence (finding, "split_lock_ns", match.weight_ns);
  kp_finding_prove (finding, match);
  kp_case_explain_part (vm, KP_PART_BLOCKED, match.weight_ns);
  kp_case_explain_reasons (vm, (const char *[]){ "BUS_LOCK", "EXCEPTION_NMI", NULL });
  kp_finding_advise (finding,
                     "Have the guest's program align its atomic data. The sysctl "
                     "kernel.split_lock_mitigate=0 ends the delays, but for the whole host.");
  finding->trade_off = "Without the delays, each split lock stalls the memory of every other VM.";
  return TRUE;
}
