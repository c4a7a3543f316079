/* The guest runs a hypervisor of its own, each of whose exits is several of the host's. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10

gboolean
kp_rule_nested_hypervisor (KpCase *vm, KpFinding *finding)
{
  static const char *const reasons[] = { "VMRUN",   "VMLOAD",   "VMSAVE",   "STGI",    "CLGI",
                                         "INVLPGA", "VMRESUME", "VMLAUNCH", "VMREAD",  "VMWRITE",
                                         "VMPTRLD", "VMCLEAR",  "INVEPT",   "INVVPID", NULL };
  static const char *const nesting[] = { "nested_svm_*_[k]", "nested_vmx_*_[k]", NULL };
  const KpExitMatch exits = kp_case_match_reasons (vm, reasons);
  const KpMatch match = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, nesting);
  const guint64 all_ns = vm->findings->harm.exit_ns;

  if (!kp_case_reaches (vm, kp_case_weigh_vcpu_time (vm, MAX (exits.time_ns, match.weight_ns)),
                        LEAST_PERCENT))
    return FALSE;
  /* The inner guest's exits come under their own reasons. */
  kp_finding_describe (
      finding, kp_case_weigh_vcpu_time (vm, all_ns),
      "The guest runs a hypervisor of its own. Exits took %s of the vCPUs' time, and %s of "
      "them were that hypervisor's instructions.",
      kp_case_share_vcpu_time (vm, all_ns).text, kp_figure_count (exits.count).text);
  kp_finding_add_evidence (finding, "exit_ns", all_ns);
  kp_finding_add_evidence (finding, "nesting_exits", exits.count);
  kp_finding_add_evidence (finding, "nesting_ns", exits.time_ns);
  kp_finding_prove (finding, kp_case_match_reason_stacks (vm, "*"));
  kp_case_explain_reasons (vm, NULL);
  kp_remedy_propose_in (
      vm,
      "Run the inner guests on the host. Windows starts Hyper-V by itself, for its security "
      "features and WSL: turn those off, or {}.",
      (KpVmChange){ KP_CHANGE_NO_NESTING }, finding);
  finding->trade_off = "Whatever needs that hypervisor stops working.";
  return TRUE;
}
