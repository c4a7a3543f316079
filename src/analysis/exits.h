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
  GArray *places;   /* KpExitPlace, commonest first; one may have neither address nor function. */
} KpExitReason;

/* Returns: (transfer full) (nullable): KpExitReason, costliest first; NULL if none was measured. */
GPtrArray *kp_exits_measure (const KpSelection *selection);

/* Returns: the place that a tally of KP_TALLY_EXIT_PLACES is for, with no count and no time. */
KpExitPlace kp_exit_place_find (const KpSelection *selection, const KpTallyKey *key);

/* A profile without KP_FACT_SUMS knows places only for all threads over the whole recording. */
gboolean kp_exits_have_places (const KpSelection *selection);

/* Returns: (transfer none) (nullable): the commonest of the places of which anything is known. */
const KpExitPlace *kp_exit_reason_find_commonest (const KpExitReason *self);
