/* KVM spins on a host CPU for a guest that has nothing to do, and then lets it sleep after all. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25

static void
add_polls (gpointer sum_ns, const KpTally *tally, const KpThread *thread)
{
  *(guint64 *) sum_ns += tally->sum;
}

/* A poll that ends in a wake-up is what polling is for, so only those that fail are waste. */
gboolean
kp_rule_halt_polling (KpCase *vm, KpFinding *finding)
{
  static const char *const polling[] = { "kvm_vcpu_halt_[k]", "kvm_vcpu_block_[k]", NULL };
  const guint64 polling_ns = vm->vcpus.parts_ns[KP_PART_POLLING];
  guint64 failed_ns = 0, cost_ns;
  KpMatch match;

  kp_selection_for_each_tally (vm->selection, KP_TALLY_FAILED_POLLS, add_polls, &failed_ns);
  failed_ns = MIN (failed_ns, polling_ns);
  cost_ns = failed_ns / MAX (vm->vcpus.n_threads, 1);
  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  match = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, polling);
  kp_finding_describe (
      finding, cost_ns,
      "While the guest was idle, KVM kept host CPUs spinning for %s of the vCPUs' time, and %s of that was in vain.",
      kp_case_share_vcpu_time (vm, polling_ns).text, kp_figure_share (failed_ns, polling_ns).text);
  kp_finding_add_evidence (finding, "polling_ns", polling_ns);
  kp_finding_add_evidence (finding, "failed_polling_ns", failed_ns);
  kp_finding_prove (finding, match);
  kp_finding_advise (finding,
                     "This costs the host, and not the VM. The kvm module's halt_poll_ns, now %s, "
                     "bounds it, but for every VM: lower it only if all of them can wait.",
                     kp_figure_count (kp_case_get_number (vm, KP_FACT_HALT_POLL)).text);
  finding->trade_off = "Every VM on the host then wakes a little more slowly.";
  return TRUE;
}
