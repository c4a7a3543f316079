/* Where one view's weight lies: by thread, by layer and by function. Idle time is kept apart. */
#pragma once

#include "src/analysis/selection.h"

typedef struct {
  guint64 count;
  guint64 weight_ns;
} KpAmount;

typedef struct {
  const KpThread *thread; /* The first, of several that share a name and a role. */
  guint n_threads;
  KpAmount all;
  KpAmount idle;
  KpAmount layers[KP_N_LAYERS]; /* The rest, by the leaf's layer. */
} KpThreadShare;

typedef struct {
  const KpFunction *function;
  KpAmount self;
  KpAmount total; /* With its callees; a recursive call counts once. */
  /* Its frame with the most self time or, with none, in the heaviest stack. */
  const KpFrame *hottest;
} KpFunctionShare;

static inline void
kp_amount_add (KpAmount *self, const KpStackTotal *total)
{
  self->count += total->count;
  self->weight_ns += total->weight_ns;
}

static inline void
kp_amount_merge (KpAmount *self, KpAmount other)
{
  self->count += other.count;
  self->weight_ns += other.weight_ns;
}

KpThreadShare kp_hotspots_overall (const KpSelection *selection, KpEventKind view);

/* Returns: the weight that isn't idle, which functions' shares are of. */
guint64 kp_hotspots_sum_busy_ns (const KpSelection *selection, KpEventKind view);

/* Returns: (transfer full): KpThreadShare, heaviest first. */
GArray *kp_hotspots_by_thread (const KpSelection *selection, KpEventKind view,
                               gboolean merge_namesakes);

/* Leaves out markers and idle time. Returns: (transfer full): KpFunctionShare, by falling self. */
GArray *kp_hotspots_by_function (const KpSelection *selection, KpEventKind view);
