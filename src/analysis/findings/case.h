/* What the rules know about one VM, and the questions that they share. */
#pragma once

#include "src/analysis/disk-work.h"
#include "src/analysis/exits.h"
#include "src/analysis/findings/findings.h"
#include "src/analysis/guest-counters.h"
#include "src/analysis/guest-waits.h"

typedef struct {
  KpFindings *findings; /* Those of the rules ahead. */
  const KpSelection *selection;
  const KpProfile *profile;
  guint64 duration_ns;
  GArray *budgets;     /* KpBudget, with namesakes merged. */
  KpBudget vcpus;      /* All together; zero if unmeasured. */
  const GArray *disks; /* KpDiskUse */
  GArray *disk_times;  /* KpDiskTime, for each of those. */
  gboolean *is_disk_explained;
  GArray *works;         /* KpThreadWork */
  GPtrArray *exits;      /* KpExitReason; empty if unmeasured. */
  guint64 *explained_ns; /* For each of @exits: the time that findings have accounted for. */
  guint64 explained_parts_ns[KP_N_PARTS]; /* Likewise of the vCPUs' waiting. */
  gboolean *is_stall_explained;
  gboolean are_page_faults_explained;
  gboolean is_starved;     /* A finding says that its threads lack CPU time. */
  guint64 highest_rank_ns; /* For the findings that are still to come. */

  KpGuestCounters guest;
  GArray *guest_waits; /* (nullable): KpProcessWaits, with namesakes merged. */
  guint64 sampled_ns;  /* The time that those are of. */
} KpCase;

void kp_case_init (KpCase *self, KpFindings *findings);
void kp_case_clear (KpCase *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpCase, kp_case_clear)

/* Returns: (transfer none): the fact, or "". */
const char *kp_case_get_fact (const KpCase *self, const char *key);
guint64 kp_case_get_number (const KpCase *self, const char *key);

gboolean kp_case_is_emulated (const KpCase *self);

/* Whether its vCPUs stay in the guest while that idles, with no names to tell when it does. */
gboolean kp_case_hides_idling (const KpCase *self);

/* These account for the vCPUs' time in the run queue, throttled or blocked; and tell what is left
 * of that, or with KP_PART_KVM of all their time in exits. */
void kp_case_explain_part (KpCase *self, KpBudgetPart part, guint64 time_ns);
guint64 kp_case_get_unexplained_ns (const KpCase *self, KpBudgetPart part);

/* Returns: the cost of time that vCPUs lost, spread over as many of them as had work. */
guint64 kp_case_weigh_vcpu_time (const KpCase *self, guint64 lost_ns);

/* Returns: @time_ns as a share of all the vCPUs' wall time, as the time budget has it. */
KpFigure kp_case_share_vcpu_time (const KpCase *self, guint64 time_ns);

/* Whether @cost_ns is at least @percent of the recording. */
gboolean kp_case_reaches (const KpCase *self, guint64 cost_ns, guint percent);

/* Returns: (nullable): the thread that lost most time to @part. @cost_ns: what that cost. */
const KpBudget *kp_case_find_victim (const KpCase *self, KpBudgetPart part, guint64 *cost_ns);

/* Stacks that pass through certain functions. */
typedef struct {
  KpEventKind view;
  guint64 weight_ns;
  const KpStackTotal *heaviest; /* (nullable) */
} KpMatch;

#define KP_ANY_ROLE 0
#define KP_VCPUS (1U << KP_ROLE_VCPU)

/* @roles: one bit for each KpRole. @signs: NULL-terminated patterns for frames, as folded stacks
 * spell them: "vfs_read_[k]", "[exit: *]". Without a clone's suffix, a sign covers all the clones.
 * Idle stacks count too. */
KpMatch kp_case_match (const KpCase *self, KpEventKind view, guint roles, const char *const *signs);

/* Likewise over CPU time and waits together. The proof comes from the heavier of the two. */
KpMatch kp_case_match_wall_time (const KpCase *self, guint roles, const char *const *signs);

/* Exits that certain guest code made. */
typedef struct {
  guint64 count;
  guint64 time_ns;
  const KpExitPlace *costliest; /* (nullable) */
} KpExitMatch;

typedef gboolean (*KpPlaceTest) (const KpExitPlace *place, gconstpointer data);

KpExitMatch kp_case_match_exits (const KpCase *self, KpPlaceTest test, gconstpointer data);
void kp_case_explain_exits (KpCase *self, KpPlaceTest test, gconstpointer data);

/* Likewise by their reasons, which NULL ends. With no list, all are meant. */
KpExitMatch kp_case_match_reasons (const KpCase *self, const char *const *reasons);
void kp_case_explain_reasons (KpCase *self, const char *const *reasons);

/* MMIO arrives by the same exit, but never gets this far. Tail calls may hide the first. */
#define KP_SIGNS_OF_RAM_FAULTS                                                                     \
  "kvm_tdp_page_fault_[k]", "direct_page_fault_[k]", "kvm_faultin_pfn_[k]",                        \
      "kvm_mmu_faultin_pfn_[k]", "kvm_mmu_do_page_fault_[k]"

/* Returns: the faults on guest RAM, with their time on a CPU and off it. */
KpMatch kp_case_match_page_faults (const KpCase *self);

/* Accounts for the faults on guest RAM: their waits, their stalls, and the exits that they share
 * with MMIO. */
void kp_case_explain_page_faults (KpCase *self);

/* Returns: the stacks of the exits that @place's function made, if that is known. */
KpMatch kp_case_match_place (const KpCase *self, const KpExitPlace *place);
