/* The questions that the rules about the host's CPUs share. */
#pragma once

#include "src/analysis/findings/case.h"
#include "src/analysis/rivals.h"
#include "src/base/cpu-set.h"

typedef struct {
  const KpBudget *victim; /* (nullable): the thread that it cost most. */
  guint64 cost_ns;
  guint64 queued_ns; /* Of all the VM's threads, as are the next. */
  guint64 behind_ns[KP_N_PARTIES];
  guint64 behind_all_ns;
  KpRival worst; /* Of the others; it has no name if there is none. */
} KpQueueing;

KpQueueing kp_case_measure_queueing (const KpCase *self);

/* Returns: what @party's part of the waiting cost. */
guint64 kp_queueing_get_cost (const KpQueueing *self, KpParty party);

/* Whether @party cost a fifth of the time, or had the largest part in waiting that did. */
gboolean kp_case_blames_party (const KpCase *self, const KpQueueing *queueing, KpParty party);

/* What kvmprof itself cost the VM. */
typedef struct {
  guint64 queue_ns; /* By the waiting behind its processes. */
  guint64 hooks_ns;
  guint64 all_ns; /* With its part in the waiting behind the VM's own threads. */
  /* Whether that waiting is too little to blame, and the rest of it cost less than all this. */
  gboolean explains_crowding;
} KpProfilerToll;

KpProfilerToll kp_case_weigh_profiler (const KpCase *self, const KpQueueing *queueing);

/* Returns: the stacks in which a thread spent @part, which is its time in the run queue or
 * throttled. @thread: it and its namesakes, or with NULL all the vCPUs. */
KpMatch kp_case_match_queue (const KpCase *self, KpBudgetPart part, const KpThread *thread);

/* Returns: the stacks that hold @queueing's cost. They don't say who had the CPU meanwhile. */
KpMatch kp_case_match_queueing (const KpCase *self, const KpQueueing *queueing);

/* Accounts for @party's part of the waiting, and for all that a lack of CPU time slows down. */
void kp_case_explain_queueing (KpCase *self, const KpQueueing *queueing, KpParty party);
void kp_case_explain_starving (KpCase *self);

/* Returns: (transfer full): the CPUs that @thread may use. */
KpCpus *kp_case_get_cpus (const KpCase *self, const KpThread *thread);

/* Returns: (transfer full): those that are set aside for nobody; none if that isn't known. */
KpCpus *kp_case_get_shared_cpus (const KpCase *self);
