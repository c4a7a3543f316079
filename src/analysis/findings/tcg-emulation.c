/* A busy VM has its CPUs emulated, and not run by KVM. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25

static void
advise (const KpCase *vm, const char *accelerator, KpFinding *finding)
{
  finding->trade_off = "It needs a restart, and the guest then sees another CPU.";
  if (g_str_equal (accelerator, KP_ACCELERATOR_FOREIGN))
    kp_finding_advise (
        finding, "KVM runs only guests of the host's own architecture: move it to such a host.");
  else if (g_str_equal (accelerator, KP_ACCELERATOR_FALLBACK))
    kp_finding_advise (finding,
                       "It asked for KVM, and fell back. Check that /dev/kvm exists and that "
                       "QEMU's user may open it; 'kvmprof doctor' helps. Then start it afresh.");
  else
    kp_remedy_propose_in (vm, "{}, and start it afresh. That needs /dev/kvm.",
                          (KpVmChange){ KP_CHANGE_USE_KVM }, finding);
}

gboolean
kp_rule_tcg_emulation (KpCase *vm, KpFinding *finding)
{
  /* A QEMU whose threads have no names may be in generated code at every sample. */
  const KpMatch match = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS | 1U << KP_ROLE_OTHER,
                                       (const char *[]){ "*", NULL });
  const guint64 busy_ns =
      vm->vcpus.wall_ns > 0 ? vm->vcpus.parts_ns[KP_PART_RUNNING] : match.weight_ns;
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, busy_ns);

  if (!kp_case_is_emulated (vm) || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "QEMU emulates this guest's CPUs (TCG), which is many times slower than KVM. "
      "That kept %.1f host CPUs busy.",
      (double) busy_ns / (double) vm->duration_ns);
  kp_finding_add_evidence (finding, "emulating_ns", busy_ns);
  kp_finding_prove (finding, match);
  advise (vm, kp_case_get_fact (vm, KP_FACT_ACCELERATOR), finding);
  return TRUE;
}
