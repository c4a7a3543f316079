/* What is wrong with a VM: the causes that cost it measurable time, and what to do about each. */
#pragma once

#include "src/analysis/harm.h"

#define KP_FINDINGS_LEAST_SECONDS 3

typedef enum {
  KP_VERDICT_FINDINGS,
  KP_VERDICT_HEALTHY,
  KP_VERDICT_TOO_SHORT,
  KP_VERDICT_UNMEASURED, /* Nothing was found, but an important check is missing. */
} KpVerdict;

typedef struct {
  const char *name; /* It ends in its unit. */
  guint64 value;
} KpEvidence;

/* The stacks that hold a finding's time: a set of those that kp_selection_get_stacks() gives for
 * one view of the findings' selection. The set is empty if no view has that time, and never has
 * less than a quarter of it. Its sum may be more than the finding's cost, because threads and
 * requests lose time side by side, and because a stack is counted whole.
 *
 * Time for which no stack was taken is in the set too, under [stack cut: not-taken]. */
typedef struct {
  KpEventKind view;
  GPtrArray *stacks;  /* KpStackTotal pointers, heaviest first; never NULL. */
  guint64 weight_ns;  /* Their sum, */
  guint64 untaken_ns; /* and the part of it that has no real stack. */

  /* The time that they are to prove. It is the finding's cost, unless that takes in the requests
   * which queued behind the work that the stacks show. */
  guint64 claimed_ns;
} KpProof;

/* Returns: (transfer none) (nullable) */
static inline const KpStackTotal *
kp_proof_get_heaviest (const KpProof *self)
{
  return self->stacks->len > 0 ? self->stacks->pdata[0] : NULL;
}

/* Which of a report's figures bear on a finding. */
typedef enum {
  KP_ABOUT_NOTHING,
  KP_ABOUT_HOST_CPUS,
  KP_ABOUT_WAITS,
  KP_ABOUT_DISKS,
  KP_ABOUT_NETWORK,
  KP_ABOUT_EXITS,
  KP_ABOUT_GUEST,
  KP_ABOUT_CODE,
} KpConcern;

/* Its text may hold any bytes, since names come from the guest and the profile. */
typedef struct {
  const char *id;
  KpConcern concern;
  guint64 cost_ns; /* At most the duration: as if the VM did one thing at a time. */
  guint64 rank_ns; /* Its cost, unless that would put it ahead of its cause, or hide its gravity. */
  char *summary;
  GArray *evidence; /* KpEvidence */
  char *remedy;
  char *command; /* (nullable): a line for the host's shell that applies the remedy, */
  char *undo;    /* and with it one that puts all back as it was. */
  const char *trade_off;
  KpProof proof;
  KpHolder holder; /* Of the lock that it waits for. */
} KpFinding;

/* Something in which a loss could lie. */
typedef struct {
  const char *id;
  const char *subject;
  gboolean is_done;
  gboolean is_important; /* Without it, no VM is healthy. */
} KpCheck;

typedef struct {
  KpVerdict verdict;
  GPtrArray *list; /* KpFinding, by falling rank; but guest-busy is no loss, and comes last. */
  GArray *checks;  /* KpCheck */
  GArray *disks;   /* KpDiskUse */
  GArray *stalls;  /* KpStall */
  KpHarm harm;
  KpOwnCost cost;
  const KpSelection *selection; /* That the proofs belong to. */
  KpSelection *widened;
} KpFindings;

/* Judges all threads over @selection's time, since a cause may lie in any of them.
 * @selection must outlive the result. */
KpFindings *kp_findings_new (const KpSelection *selection);
void kp_findings_free (KpFindings *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpFindings, kp_findings_free)

/* Whether every important check is done. */
gboolean kp_findings_are_complete (const KpFindings *self);

/* Returns: (transfer none) (nullable) */
const KpFinding *kp_findings_find (const KpFindings *self, const char *id);

/* Returns: such as "too-short". */
const char *kp_verdict_id (KpVerdict verdict);
