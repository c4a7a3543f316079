/* A VM's exits by reason, with the vCPUs that made them and the guest code behind them. */
#pragma once

#include "src/analysis/selection.h"

typedef struct {
  const char *access;         /* (nullable): "msr", "port" or "mmio". */
  guint64 address;            /* Of that access. */
  const KpFunction *function; /* (nullable) */
  guint64 count;
  guint64 time_ns;
} KpExitPlace;

typedef struct {
  const char *reason;
  guint64 code;
  KpHistogram latency;
  GPtrArray *vcpus; /* KpTallyTotal, in the order in which they were first seen. */
  GArray *places; /* KpExitPlace, commonest first; they cover the whole VM, whatever the filter. */
} KpExitReason;

/* Returns: (transfer full) (nullable): KpExitReason, costliest first; NULL if none was measured. */
GPtrArray *kp_exits_measure (const KpSelection *selection);
