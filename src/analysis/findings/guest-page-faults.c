/* The guest faults on its RAM, which the host has yet to map, or keeps taking away again. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 15

/* The host's own handling is a small part of a fault, so a small part of the samples names it. */
#define LEAST_SHARE_DIVISOR 20

typedef struct {
  const char *name;
  KpVmChangeKind cure;
  const char *trade_off;
} Cause;

static const Cause numa_balancing = {
  "NUMA balancing keeps unmapping it",
  KP_CHANGE_ONE_NODE,
  "The VM must then fit into that node.",
};

static const Cause merging = {
  "KSM merges its pages, and each write to one copies it again",
  KP_CHANGE_NO_MERGING,
  "The VM then takes more of the host's memory.",
};

static const Cause dirty_logging = {
  "Dirty logging protects its pages, as for a migration or a live snapshot",
  KP_CHANGE_END_MIGRATION,
  "A migration that is cancelled must start again from nothing.",
};

static gboolean
shows (const KpCase *vm, const char *const *signs, const KpMatch *faults)
{
  return kp_case_match_wall_time (vm, KP_VCPUS, signs).weight_ns >=
         faults->weight_ns / LEAST_SHARE_DIVISOR;
}

/* Returns: (nullable): NULL if the pages are simply new. */
static const Cause *
find_cause (const KpCase *vm, const KpMatch *faults)
{
  static const char *const hinting[] = { "do_numa_page_[k]", "do_huge_pmd_numa_page_[k]",
                                         "task_numa_*_[k]", "migrate_misplaced_*_[k]", NULL };
  static const char *const copying[] = { "do_wp_page_[k]", "wp_page_copy_[k]", NULL };
  static const char *const mapping[] = { "handle_mm_fault_[k]", NULL };
  /* The main loop reads that log too, but only for a display's memory. */
  static const char *const logging[] = { "kvm_vm_ioctl_*_dirty_log_[k]",
                                         "kvm_*_dirty_log_protect_[k]", "kvm_mmu_slot_*_[k]",
                                         "memory_global_dirty_log_*", NULL };

  if (shows (vm, hinting, faults))
    return &numa_balancing;
  if (kp_case_get_number (vm, KP_FACT_KSM) == 1 && shows (vm, copying, faults))
    return &merging;
  if (kp_case_match_wall_time (vm, 1U << KP_ROLE_OTHER, logging).weight_ns > 0 &&
      kp_case_match_wall_time (vm, KP_VCPUS, mapping).weight_ns < faults->weight_ns / 4)
    return &dirty_logging;
  return NULL;
}

/* QEMU asks for huge pages itself, so the mode that heeds that changes no other program. */
static void
offer_huge_pages (const KpCase *vm, KpFinding *finding)
{
  const gboolean is_shared = kp_profile_get_fact (vm->profile, KP_FACT_SHARED_RAM) != NULL;
  const char *file = is_shared ? "shmem_enabled" : "enabled";

  if (!g_str_equal (kp_case_get_fact (vm, is_shared ? KP_FACT_SHARED_THP : KP_FACT_THP), "never"))
    return;
  kp_finding_advise (finding, "Transparent huge pages are off on this host%s: turn them on.",
                     is_shared ? ", for shared memory such as this VM's" : "");
  kp_remedy_offer_write (
      vm,
      g_strdup_printf ("echo %s > /sys/kernel/mm/transparent_hugepage/%s",
                       is_shared ? "advise" : "madvise", file),
      g_strdup_printf ("echo never > /sys/kernel/mm/transparent_hugepage/%s", file), finding);
}

static void
advise_on_new_pages (const KpCase *vm, KpFinding *finding)
{
  if (kp_case_get_number (vm, KP_FACT_HUGE_PAGES) == 0) {
    offer_huge_pages (vm, finding);
    kp_remedy_propose_in (vm, "For certain huge pages, use {}.",
                          (KpVmChange){ KP_CHANGE_HUGE_PAGES }, finding);
  }
  if (kp_profile_get_fact (vm->profile, KP_FACT_PREALLOCATED) == NULL)
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_PREALLOCATE_RAM }, finding);
  else
    kp_finding_advise (
        finding,
        "RAM is preallocated, so unless the guest is touching it for the first time, look for what unmaps it.");
  finding->trade_off =
      "The VM holds more of the host's memory; reserved huge pages give up ballooning, KSM and swap.";
}

gboolean
kp_rule_guest_page_faults (KpCase *vm, KpFinding *finding)
{
  static const char *const exits[] = { "[exit: NPF]", "[exit: EPT_VIOLATION]", NULL };
  const KpMatch faults = kp_case_match_page_faults (vm);
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, faults.weight_ns);
  const Cause *cause;

  if (vm->are_page_faults_explained || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  cause = find_cause (vm, &faults);
  kp_finding_describe (
      finding, cost_ns,
      "The vCPUs spent %s of their time waiting for the host to map guest memory%s%s.",
      kp_case_share_vcpu_time (vm, faults.weight_ns).text, cause != NULL ? ". " : "",
      cause != NULL ? cause->name : "");
  kp_finding_add_evidence (finding, "page_fault_ns", faults.weight_ns);
  kp_finding_prove (finding,
                    kp_match_choose (faults, kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, exits),
                                     faults.weight_ns));
  kp_case_explain_page_faults (vm);

  if (cause == NULL) {
    advise_on_new_pages (vm, finding);
  } else {
    kp_remedy_propose (vm, (KpVmChange){ cause->cure }, finding);
    finding->trade_off = cause->trade_off;
  }
  return TRUE;
}
