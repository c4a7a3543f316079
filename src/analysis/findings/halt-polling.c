/* KVM spins on a host CPU for a guest that has nothing to do. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25
#define KERNEL_DEFAULT_NS 200000
#define SHORT_POLL_NS 50000

/* Polling while a request is under way is what halt polling is for. */
static guint64
sum_disk_time (const KpCase *vm)
{
  guint64 time_ns = 0;

  for (guint i = 0; i < vm->disks->len; i++)
    time_ns += kp_disk_get_asked (&g_array_index (vm->disks, KpDiskUse, i), KP_ALL_OPS).time_ns;
  return time_ns;
}

gboolean
kp_rule_halt_polling (KpCase *vm, KpFinding *finding)
{
  static const char *const polling[] = { "kvm_vcpu_halt_[k]", "kvm_vcpu_block_[k]", NULL };
  const guint64 polling_ns = vm->vcpus.parts_ns[KP_PART_POLLING];
  const guint64 wasted_ns = polling_ns - MIN (polling_ns, sum_disk_time (vm));
  const guint64 cost_ns = wasted_ns / MAX (vm->vcpus.n_threads, 1);
  const guint64 limit_ns = kp_case_get_number (vm, KP_FACT_HALT_POLL);
  const guint64 lower_ns = limit_ns > KERNEL_DEFAULT_NS ? KERNEL_DEFAULT_NS
                           : limit_ns > SHORT_POLL_NS   ? SHORT_POLL_NS
                                                        : 0;
  KpMatch match;

  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  match = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, polling);
  kp_finding_describe (
      finding, cost_ns,
      "While the guest was idle, KVM kept host CPUs spinning for %s of the vCPUs' time.",
      kp_case_share_vcpu_time (vm, polling_ns).text);
  kp_finding_add_evidence (finding, "polling_ns", polling_ns);
  kp_finding_prove (finding, &match);
  kp_finding_advise (finding, "Lower the kvm module's halt_poll_ns, now %s.",
                     kp_figure_count (limit_ns).text);
  finding->command = g_strdup_printf (
      "echo %" G_GUINT64_FORMAT " > /sys/module/kvm/parameters/halt_poll_ns", lower_ns);
  finding->trade_off = "Every VM on the host then wakes a little more slowly.";
  return TRUE;
}
