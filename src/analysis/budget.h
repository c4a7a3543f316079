/* Where each thread's wall time went. */
#pragma once

#include "src/analysis/selection.h"
#include "src/base/figure.h"

typedef enum {
  KP_PART_GUEST,
  KP_PART_KVM,
  KP_PART_RUNNING, /* A vCPU in QEMU, or any other thread on a CPU. */
  KP_PART_POLLING,
  KP_PART_IDLE, /* A vCPU halted, or any other thread waiting for work. */
  KP_PART_BLOCKED,
  KP_PART_RUN_QUEUE,
  KP_PART_THROTTLED,
  KP_N_PARTS,
} KpBudgetPart;

typedef struct {
  const KpThread *thread; /* The first, of several namesakes. */
  guint n_threads;
  guint64 wall_ns;
  guint64 parts_ns[KP_N_PARTS];
  guint64 n_guest_user_ticks;
  guint64 n_guest_kernel_ticks;
  guint64 n_ticks;
  guint64 n_polling_ticks;
} KpBudget;

/* Returns: (transfer full): a KpBudget for each measured thread: vCPUs first, then the busiest. */
GArray *kp_budgets_measure (const KpSelection *selection, gboolean merge_namesakes);

/* Adds @other's time to @self's. */
void kp_budget_merge (KpBudget *self, const KpBudget *other);

/* Returns: @time_ns as a share of the wall time of @self's threads, which is the base wherever a
 * thread's time is shown. A time from samples may overshoot, but its share stops at 100%. */
double kp_budget_get_fraction (const KpBudget *self, guint64 time_ns);
KpFigure kp_budget_share (const KpBudget *self, guint64 time_ns);

guint64 kp_budget_get_unaccounted_ns (const KpBudget *self);

/* The guest changes mode without an exit, so its time is split as its CPU samples are.
 * Returns: FALSE if there is time to split but no sample. */
gboolean kp_budget_split_guest (const KpBudget *self, guint64 *user_ns, guint64 *kernel_ns);

/* An event loop polls with no sign to the kernel, so that too is split off by its CPU samples.
 * Returns: the part of its running time, or 0 for a vCPU. */
guint64 kp_budget_get_polling_ns (const KpBudget *self);

/* Returns: @part as tables show it, with that time moved from running to polling. */
guint64 kp_budget_get_shown_ns (const KpBudget *self, KpBudgetPart part);

/* Returns: such as "run-queue". */
const char *kp_budget_part_id (KpBudgetPart part);
