/* The balloon takes memory that the guest needs, or is kept moving. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 5

static KpMatch
match_moving (const KpCase *vm)
{
  static const char *const in_guest[] = { "update_balloon_size_func_[g]",
                                          "page_reporting_process_[g]", NULL };
  static const char *const in_qemu[] = { "ram_block_discard_range", NULL };
  const KpMatch guests = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, in_guest);
  const KpMatch qemus = kp_case_match (vm, KP_EVENT_CPU, 1U << KP_ROLE_MAIN, in_qemu);

  return qemus.weight_ns > guests.weight_ns ? qemus : guests;
}

gboolean
kp_rule_balloon (KpCase *vm, KpFinding *finding)
{
  static const char *const reclaiming[] = { "try_to_free_pages_[g]", "balance_pgdat_[g]",
                                            "kswapd_[g]", "do_swap_page_[g]", NULL };
  const guint64 most_kib = kp_case_get_number (vm, KP_FACT_MEMORY);
  const guint64 left_kib = kp_case_get_number (vm, KP_FACT_BALLOONED);
  const KpMatch moving = match_moving (vm);
  const KpMatch reclaim =
      left_kib > 0 ? kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, reclaiming) : (KpMatch){ 0 };
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, moving.weight_ns + reclaim.weight_ns);

  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_add_evidence (finding, "moving_ns", moving.weight_ns);
  kp_finding_add_evidence (finding, "guest_reclaim_ns", reclaim.weight_ns);
  finding->trade_off = "The host must then have that memory to spare.";
  if (reclaim.weight_ns > moving.weight_ns) {
    kp_finding_describe (
        finding, cost_ns,
        "The balloon leaves the guest %s of its %s, and the guest spent %s reclaiming memory.",
        kp_figure_bytes (left_kib * 1024).text, kp_figure_bytes (most_kib * 1024).text,
        kp_figure_time (reclaim.weight_ns).text);
    kp_finding_prove (finding, reclaim);
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_EMPTY_BALLOON }, finding);
  } else {
    kp_finding_describe (
        finding, cost_ns,
        "The balloon is moving the guest's pages to the host, which took %s of CPU time.",
        kp_figure_time (moving.weight_ns).text);
    kp_finding_prove (finding, moving);
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_STILL_BALLOON }, finding);
    /* What it gave away comes back one fault at a time. */
    kp_case_explain_page_faults (vm);
  }
  return TRUE;
}
