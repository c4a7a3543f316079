/* A cgroup's CPU quota keeps the VM's threads off the CPU. */
#include "src/analysis/findings/rules.h"
#include "src/profile/tallies.h"

#define LEAST_PERCENT 10

/* Returns: (nullable): the element of <cputune> that made @limit. */
static const char *
name_quota (const KpCase *vm, const KpLimit *limit)
{
  g_autofree char *group = g_path_get_basename (limit->folder);

  if (!kp_remedy_has_libvirt (vm))
    return NULL;
  if (g_str_has_prefix (group, "vcpu"))
    return "vcpu_quota";
  if (g_str_has_prefix (group, "iothread"))
    return "iothread_quota";
  if (g_str_equal (group, "emulator"))
    return "emulator_quota";
  return kp_remedy_is_domain_limit (vm, limit) ? "global_quota" : NULL;
}

static void
advise (const KpCase *vm, KpFinding *finding)
{
  const KpLimit limit = kp_remedy_find_limit (vm, "cpu.max", KP_CGROUP_THROTTLINGS);
  const char *quota = limit.folder != NULL ? name_quota (vm, &limit) : NULL;

  finding->trade_off = "The VM can then take CPU time from its neighbours.";
  if (limit.folder == NULL) {
    kp_finding_advise (finding, "Raise the CPU quota of %s.",
                       kp_remedy_pick (vm, "the domain, in <cputune>, or of a cgroup above it",
                                       "QEMU's cgroup, or of one above it"));
    return;
  }
  kp_finding_add_evidence (finding, "throttled_periods", limit.n_hits);
  if (quota != NULL) {
    kp_finding_advise (finding,
                       "Raise or remove <%s> in <cputune>; quota and period are now %s us.", quota,
                       limit.value);
    kp_finding_offer (finding, kp_remedy_virsh (vm, "schedinfo", "--live --set %s=-1", quota),
                      kp_remedy_virsh (vm, "schedinfo", "--live --set %s=%" G_GUINT64_FORMAT, quota,
                                       g_ascii_strtoull (limit.value, NULL, 10)));
  } else {
    kp_finding_advise (
        finding,
        "Raise cpu.max, now %s, of the cgroup %s, in whatever set it: CPUQuota in systemd, "
        "cpulimit in Proxmox, a pod's CPU limit.",
        limit.value, limit.folder);
    kp_remedy_offer_limit (&limit, "max", finding);
  }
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
