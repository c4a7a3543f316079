/* The host has swapped the guest's memory out, and the guest needs it back. */
#include "src/analysis/findings/rules.h"
#include "src/profile/cgroup-limits.h"
#include "src/profile/tallies.h"

#define LEAST_PERCENT 5
#define LEAST_FAULTS_PER_S 5

static guint64
count_major_faults (const KpCase *vm)
{
  g_autoptr (GPtrArray) tallies = kp_selection_sum_tallies (vm->selection, KP_TALLY_MAJOR_FAULTS);

  return tallies->len > 0 ? ((const KpTallyTotal *) g_ptr_array_index (tallies, 0))->total.count
                          : 0;
}

static void
advise (const KpCase *vm, KpFinding *finding)
{
  if (!kp_remedy_lift_memory_limit (vm, finding))
    kp_remedy_propose_in (
        vm,
        kp_profile_has_all_limits (vm->profile)
            ? "No cgroup limit was hit, so the host is or was short of memory: free some, or lower {}."
            : "Not all of QEMU's cgroups were read, so look for a limit on memory in them. "
              "If there is none, the host is or was short of memory: free some, or lower {}.",
        (KpVmChange){ KP_CHANGE_MEMORY }, finding);
}

gboolean
kp_rule_host_swapping (KpCase *vm, KpFinding *finding)
{
  static const char *const faults[] = { KP_SIGNS_OF_RAM_FAULTS, "handle_mm_fault_[k]",
                                        "mem_cgroup_handle_over_high_[k]",
                                        "kvm_check_async_pf_completion_[k]", NULL };
  const guint64 swapped_bytes = kp_case_get_number (vm, KP_FACT_SWAPPED) * 1024;
  const guint64 n_faults = count_major_faults (vm);
  KpMatch match;
  guint64 lost_ns, cost_ns;

  if (swapped_bytes == 0 || n_faults < LEAST_FAULTS_PER_S * vm->duration_ns / KP_NS_PER_S)
    return FALSE;
  match = kp_case_match_wall_time (vm, KP_VCPUS, faults);
  /* A vCPU that is blocked, rather than halted, is waiting for a page. */
  lost_ns = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, faults).weight_ns +
            kp_case_get_unexplained_ns (vm, KP_PART_BLOCKED);
  cost_ns = kp_case_weigh_vcpu_time (vm, lost_ns);
  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "The host has swapped out %s of this VM. %s major faults took %s of the vCPUs' time.",
      kp_figure_bytes (swapped_bytes).text, kp_figure_count (n_faults).text,
      kp_case_share_vcpu_time (vm, lost_ns).text);
  kp_finding_add_evidence (finding, "swapped_bytes", swapped_bytes);
  kp_finding_add_evidence (finding, "major_faults", n_faults);
  kp_finding_prove (finding, kp_match_choose (match, kp_case_match_blocked_vcpus (vm), lost_ns));
  kp_case_explain_page_faults (vm);
  kp_case_explain_part (vm, KP_PART_BLOCKED, G_MAXUINT64);
  advise (vm, finding);
  return TRUE;
}
