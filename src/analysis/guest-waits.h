/* How long a guest's tasks were off its CPUs, by process and by what they waited for. */
#pragma once

#include "src/analysis/selection.h"
#include "src/analysis/task-wait.h"

typedef struct {
  KpProcess process; /* Of several namesakes, only the name; with no name, it isn't known. */
  guint n_processes;
  guint64 time_ns[KP_N_WAIT_KINDS];              /* Summed over its threads. */
  guint64 imposed_ns[KP_N_WAIT_KINDS];           /* Of that, what they had not chosen. */
  guint64 busy_ns;                               /* All but the wait for work. */
  const KpStackTotal *heaviest[KP_N_WAIT_KINDS]; /* (nullable) */
} KpProcessWaits;

/* A task of the lowest priority has chosen to wait for a CPU. Every other wait is imposed. */
gboolean kp_guest_wait_is_imposed (const KpStackTotal *total);

/* Returns: (transfer full) (nullable): KpProcessWaits, by falling @busy_ns; NULL if no task was
 * sampled. */
GArray *kp_guest_waits_measure (const KpSelection *selection, gboolean merge_namesakes);

/* Returns: the sum of @waits. */
KpProcessWaits kp_guest_waits_sum (const GArray *waits);

/* Returns: the kind with the most time, other than work. */
KpWaitKind kp_process_waits_find_worst (const KpProcessWaits *self);
