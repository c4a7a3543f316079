/* What QEMU's threads do for the disks, and so where a request's time goes. */
#pragma once

#include "src/analysis/activity.h"
#include "src/analysis/budget.h"
#include "src/analysis/disks.h"

/* The CPU time of threads that share a name, by what their samples show. */
typedef struct {
  const KpThread *thread;
  guint64 total_ns;
  guint64 works_ns[KP_N_WORKS];
} KpThreadWork;

/* Returns: (transfer full): KpThreadWork for iothreads, workers and the main loop, busiest first.
 */
GArray *kp_thread_works_measure (const KpSelection *selection);

/* Returns: what a CPU stack shows, or KP_N_WORKS if its thread serves no disks. */
KpWork kp_work_of_stack (const KpSelection *selection, const KpStackTotal *total);

/* The requests' time, as kp_disk_get_asked() has it, in three parts. The host's I/O is measured.
 * The wait for the thread is estimated, from how busy that was and how many requests were not with
 * the host. QEMU has the rest, and with it the way of the interrupt to the guest. Where the host
 * has no I/O, QEMU has its thread's work, and the storage the rest. */
typedef struct {
  gboolean is_known; /* The next three. */
  guint64 thread_wait_ns;
  guint64 qemu_ns;
  guint64 storage_ns;

  KpBudget thread; /* All zero if it isn't known which serves the disk. */
  guint n_sharers; /* The disks in use that it serves, with this one. */
  gboolean has_cpu;
  guint64 cpu_ns; /* The disk's share of that thread's, polling included, and of the workers'. */
} KpDiskTime;

/* @disks: all of @selection's. Filters on threads don't apply.
 * Returns: (transfer full): a KpDiskTime for each. */
GArray *kp_disk_times_measure (const KpSelection *selection, const GArray *disks);
