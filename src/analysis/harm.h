/* What a VM lost, whatever the reason; and what recording it cost. */
#pragma once

#include "src/analysis/budget.h"
#include "src/analysis/stalls.h"
#include "src/profile/sheddable.h"

typedef struct {
  KpBudget vcpus;     /* All together. Without wall time, the next three weren't measured. */
  guint64 no_cpu_ns;  /* These are sums over the vCPUs. */
  guint64 blocked_ns; /* Other than by a stop. */
  guint64 exit_ns;
  gboolean has_exits;

  gboolean has_stops;
  guint64 stopped_ns;      /* In which the VM didn't run at all. */
  gboolean has_stop_stack; /* Whether any stack shows that, */
  KpStallCause stop_cause; /* and what the heaviest one shows. */

  guint64 request_ns;
  const KpDiskUse *unseen_disk; /* (nullable): one whose requests are not in that. */
} KpHarm;

/* @selection: with all threads. @disks and @stalls: its own, which must outlive the result. */
KpHarm kp_harm_measure (const KpSelection *selection, const GArray *disks, const GArray *stalls);

static inline guint64
kp_harm_get_vcpu_ns (const KpHarm *self)
{
  return self->no_cpu_ns + self->blocked_ns + self->exit_ns;
}

/* How far a detail was thinned. */
typedef struct {
  guint64 time_ns;
  guint64 most_stride;
} KpShed;

typedef struct {
  gboolean has_cpu_times;
  gboolean has_bpf_time;
  gboolean is_shared; /* The next three are for all the VMs that were recorded together. */
  guint64 recorder_ns;
  guint64 reader_ns;
  guint64 bpf_ns;
  guint64 queued_ns;  /* That the VM's threads waited for a CPU which kvmprof had. */
  guint64 allowed_ns; /* By --max-overhead, for this VM; 0 if there was no limit. */
  KpShed shed[KP_N_SHEDDABLES];
} KpOwnCost;

KpOwnCost kp_own_cost_measure (const KpSelection *selection);
