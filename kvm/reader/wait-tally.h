/* Sums the samples of a guest's waiting tasks from one poll to the next, and then tells them. */
#pragma once

#include "kvm/wire/messages.h"

typedef struct _KpWaitTally KpWaitTally;

/* One stack, kept once for all the tasks that have it. */
typedef struct _KpWaitSite KpWaitSite;

typedef struct {
  KpWaitSite *site;
  guint flags;
  guint32 lock;
} KpWait;

/* How many tasks a sample stands for: in its own round, or else all the way between two polls. */
typedef struct {
  double tasks;
  gboolean is_for_round;
} KpWaitWeight;

KpWaitTally *kp_wait_tally_new (void);

/* After all its sites have been let go. */
void kp_wait_tally_free (KpWaitTally *self);

/* @frames: of KpFrame. Returns: (transfer full) */
KpWaitSite *kp_wait_tally_find_site (KpWaitTally *self, const GArray *frames);
void kp_wait_site_unref (KpWaitSite *site);

/* Whether the sites take so much room that no task should hold on to a new one. */
gboolean kp_wait_tally_is_full (const KpWaitTally *self);

void kp_wait_tally_add (KpWaitTally *self, KpWait wait, KpWaitWeight weight);

/* Returns: how many tasks were held up on average, so far. */
double kp_wait_tally_count_busy (const KpWaitTally *self, guint n_rounds);

/* Queues the sums, and starts afresh. */
void kp_wait_tally_tell (KpWaitTally *self, guint n_rounds, KpLink *link);
