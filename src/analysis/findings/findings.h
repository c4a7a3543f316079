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

/* Its text may hold any bytes, since names come from the guest and the profile. */
typedef struct {
  const char *id;
  guint64 cost_ns; /* At most the duration: as if the VM did one thing at a time. */
  guint64 rank_ns; /* Its cost, unless that would put it ahead of its cause, or hide its gravity. */
  char *summary;
  GArray *evidence; /* KpEvidence */
  char *remedy;
  char *command; /* (nullable): a line for the host's shell that applies the remedy, */
  char *undo;    /* and with it one that puts all back as it was. */
  const char *trade_off;
  const KpStackTotal *proof; /* (nullable): the heaviest stack behind it... */
  KpEventKind view;          /* ...and the view that it is in. */
  KpHolder holder;           /* Of the lock that it waits for. */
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
