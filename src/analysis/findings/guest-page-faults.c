/* The host maps guest RAM a page at a time, as the guest touches it. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15

static void
advise (const KpCase *vm, KpFinding *finding)
{
  const gboolean has_huge_pages = kp_case_get_number (vm, KP_FACT_HUGE_PAGES) > 0;

  if (!has_huge_pages && g_str_equal (kp_case_get_fact (vm, KP_FACT_THP), "never")) {
    kp_finding_advise (finding, "Transparent huge pages are off on this host: turn them on.");
    finding->command = g_strdup ("echo madvise > /sys/kernel/mm/transparent_hugepage/enabled");
  }
  if (!has_huge_pages)
    kp_finding_advise (
        finding, "For certain huge pages, use %s.",
        kp_remedy_pick (vm, "<hugepages/> in <memoryBacking>", "-mem-path /dev/hugepages"));
  if (kp_profile_get_fact (vm->profile, KP_FACT_PREALLOCATED) == NULL)
    kp_finding_advise (
        finding, "%s maps all RAM at the start.",
        kp_remedy_pick (vm, "<allocation mode='immediate'/> in <memoryBacking>", "-mem-prealloc"));
  else
    kp_finding_advise (
        finding,
        "RAM is preallocated, so look for what unmaps it: a balloon, KSM, NUMA balancing or a migration.");
  finding->trade_off =
      "The VM holds more of the host's memory; reserved huge pages give up ballooning, KSM and swap.";
}

gboolean
kp_rule_guest_page_faults (KpCase *vm, KpFinding *finding)
{
  static const char *const faults[] = { KP_SIGNS_OF_RAM_FAULTS, NULL };
  const KpMatch match = kp_case_match_wall_time (vm, KP_VCPUS, faults);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, match.weight_ns);

  if (kp_findings_find (vm->findings, "host-swapping") != NULL ||
      !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (finding, cost_ns,
                       "The vCPUs spent %s of their time waiting for the host to map guest memory.",
                       kp_case_share_vcpu_time (vm, match.weight_ns).text);
  kp_finding_add_evidence (finding, "page_fault_ns", match.weight_ns);
  kp_finding_prove (finding, &match);
  kp_case_explain_page_faults (vm);
  advise (vm, finding);
  return TRUE;
}
