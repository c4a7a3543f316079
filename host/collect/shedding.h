/* Chooses how far to thin out each detail, so that measuring a VM costs no more than it may. Costs
 * are shares of one CPU. A stride of 8 keeps one event in 8. */
#pragma once

#include <glib.h>

#include "src/profile/sheddable.h"

#define KP_MAX_STRIDE 64

/* What was measured of one detail. */
typedef struct {
  double cost;
  guint stride;        /* Under which it cost that; at least 1. */
  double events_per_s; /* Before any were passed over. 0 if the detail has to stay whole. */
} KpSheddableUse;

typedef struct {
  double cost;           /* Of everything, with the details. */
  double busiest_thread; /* That of the recorder or of the VM's reader, whichever is more. */
} KpBurden;

/* Fills @strides, each with a power of two. */
void kp_shedding_plan (const KpSheddableUse uses[KP_N_SHEDDABLES], KpBurden burden, double allowed,
                       guint strides[KP_N_SHEDDABLES]);
