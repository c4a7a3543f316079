/* Puts what a file holds into a profile: cut to a range, and summed over stretches of time, so that
 * the profile's size follows the number of different stacks and not the recording's length. */
#pragma once

#include "src/profile/profile.h"

#define KP_MAX_SLICES 10

/* How much is kept of when things happened. */
typedef enum {
  KP_DETAIL_ALL,
  KP_DETAIL_TIMELINE, /* All of a short range; a long one gets coarser. */
  KP_DETAIL_SLICES,   /* The sums of each of KP_MAX_SLICES slices. */
  KP_DETAIL_TOTALS,
} KpDetail;

typedef struct _KpFold KpFold;

/* Returns: slice @index of the @n_slices that share the whole seconds of @span. */
KpSpan kp_span_slice (KpSpan span, guint64 index, guint64 n_slices);

/* @profile must have its duration, chunks and facts. @event_bytes: the size of @range's events. */
KpFold *kp_fold_new (KpProfile *profile, KpSpan range, KpDetail detail, guint64 event_bytes);
void kp_fold_free (KpFold *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpFold, kp_fold_free)

void kp_fold_add_event (KpFold *self, const KpEvent *event);
void kp_fold_add_tally (KpFold *self, const KpTally *tally);

/* Tells the profile its spells, its range, and how coarse its events have become. */
void kp_fold_finish (KpFold *self);
