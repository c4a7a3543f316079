/* Cuts events and tallies to a range of time. Counters are known only by the chunk, so a chunk that
 * the range cuts is shared pro rata, and so are the waits and requests that sum to its counters. */
#pragma once

#include "src/profile/profile.h"

typedef struct {
  KpSpan range;
  KpSpan edges[2];      /* The chunks in which it begins and ends. */
  GHashTable *roundoff; /* What each series of counts is still owed. */
  guint64 buckets[KP_HISTOGRAM_BUCKETS];
} KpCutter;

/* @to_ns: 0 for the end. Returns: a range that takes in all that is left if it reaches the end. */
KpSpan kp_range_new (const KpProfile *profile, guint64 from_ns, guint64 to_ns);

/* Returns: @part of @whole of @value, rounded. */
guint64 kp_pro_rata (guint64 value, guint64 part, guint64 whole);

KpCutter kp_cutter_new (const KpProfile *profile, KpSpan range);
void kp_cutter_clear (KpCutter *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpCutter, kp_cutter_clear)

/* These return FALSE if nothing is left. A tally's buckets may then be @self's, until the next. */
gboolean kp_cutter_cut_event (KpCutter *self, KpEvent *event);
gboolean kp_cutter_cut_tally (KpCutter *self, KpTally *tally);
