/* What the rules know about one VM, and the questions that they share. */
#pragma once

#include "src/analysis/disk-work.h"
#include "src/analysis/exits.h"
#include "src/analysis/findings/match.h"
#include "src/analysis/guest-counters.h"
#include "src/analysis/guest-waits.h"
#include "src/analysis/net.h"

struct _KpCase {
  KpFindings *findings; /* Those of the rules ahead. */
  const KpSelection *selection;
  const KpProfile *profile;
  guint64 duration_ns;
  GArray *budgets;     /* KpBudget, with namesakes merged. */
  KpBudget vcpus;      /* All together; zero if unmeasured. */
  const GArray *disks; /* KpDiskUse */
  GArray *disk_times;  /* KpDiskTime, for each of those. */
  gboolean *is_disk_explained;
  GArray *nics;          /* KpNicUse */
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

  GPtrArray *matches; /* Owns the array in each KpMatch and KpStallSum of the present rule's. */
};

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

typedef gboolean (*KpPlaceTest) (const KpExitPlace *place, gconstpointer data);

/* Exits that certain guest code made. */
typedef struct {
  guint64 count;
  guint64 time_ns;
  const KpExitPlace *costliest; /* (nullable) */
  KpPlaceTest test;             /* (nullable): what picked them, with its data. */
  gconstpointer data;
} KpExitMatch;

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

/* Returns: the samples of the exits that kp_case_match_exits() found. */
KpMatch kp_case_match_exit_stacks (const KpCase *self, const KpExitMatch *exits);

/* Returns: the samples of the exits whose reason fits @pattern. */
KpMatch kp_case_match_reason_stacks (const KpCase *self, const char *pattern);
