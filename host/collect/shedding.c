#include "host/collect/shedding.h"

/* The rest is room for the load to vary. */
#define AIMED_SHARE 0.8

/* The recorder and each reader work on one thread, and would drop samples beyond this much of a
 * CPU, however many the VM has. */
#define MOST_OF_A_THREAD 0.8

/* Where something else takes nearly all, thinning this would lose detail for nothing. */
#define LEAST_USEFUL_SHARE 0.05

/* What is always kept leaves even a slow host with a useful profile. */
static const struct {
  guint rank;
  double kept_per_s;
  guint most_stride;
} details[KP_N_SHEDDABLES] = {
  /* This stride halves BPF's limit on them, which leaves the first 100 a second. */
  [KP_SHED_WAIT_STACKS] = { 0, 60, 2 },
  [KP_SHED_WAITS] = { 1, 500, KP_MAX_STRIDE },
  [KP_SHED_EXITS] = { 1, 10000, KP_MAX_STRIDE },
  [KP_SHED_TICKS] = { 2, 100, KP_MAX_STRIDE },
};

/* Part of a cost doesn't fall with the stride, so this errs on the high side. Each plan is made
 * from the last one's results, and so they settle. */
static double
estimate_whole_cost (const KpSheddableUse *use)
{
  return use->cost * use->stride;
}

static gboolean
goes_before (const KpSheddableUse *uses, KpSheddable one, KpSheddable other)
{
  return details[one].rank != details[other].rank
             ? details[one].rank < details[other].rank
             : estimate_whole_cost (&uses[one]) > estimate_whole_cost (&uses[other]);
}

static gboolean
may_double (const KpSheddableUse *uses, KpSheddable detail, guint stride, double cost)
{
  return 2 * stride <= details[detail].most_stride &&
         uses[detail].events_per_s / (2 * stride) >= details[detail].kept_per_s &&
         estimate_whole_cost (&uses[detail]) >= LEAST_USEFUL_SHARE * cost;
}

void
kp_shedding_plan (const KpSheddableUse uses[KP_N_SHEDDABLES], KpBurden burden, double allowed,
                  guint strides[KP_N_SHEDDABLES])
{
  double planned = burden.cost;

  if (burden.busiest_thread > 0)
    allowed = MIN (allowed, burden.cost * MOST_OF_A_THREAD / burden.busiest_thread);
  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++) {
    planned +=
        uses[detail].events_per_s > 0 ? estimate_whole_cost (&uses[detail]) - uses[detail].cost : 0;
    strides[detail] = 1;
  }
  while (planned > AIMED_SHARE * allowed) {
    KpSheddable next = KP_N_SHEDDABLES;

    for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++)
      if (may_double (uses, detail, strides[detail], burden.cost) &&
          (next == KP_N_SHEDDABLES || goes_before (uses, detail, next)))
        next = detail;
    if (next == KP_N_SHEDDABLES)
      return;
    strides[next] *= 2;
    planned -= estimate_whole_cost (&uses[next]) / strides[next];
  }
}
