/* How often something happened, how much it came to, and how it was spread. */
#pragma once

#include <glib.h>

#include "src/profile/histogram-bucket.h"

typedef struct {
  guint64 count;
  guint64 sum;
  guint64 buckets[KP_HISTOGRAM_BUCKETS]; /* All zero where the spread wasn't measured. */
} KpHistogram;

void kp_histogram_add (KpHistogram *self, guint64 value);
void kp_histogram_merge (KpHistogram *self, const KpHistogram *other);

/* Returns: how far a counter has come since @reported, which then catches up. A total that was
 * copied while it changed may fall short, which gives 0. */
static inline guint64
kp_take_gain (guint64 total, guint64 *reported)
{
  const guint64 gain = MAX (total, *reported) - *reported;

  *reported += gain;
  return gain;
}

KpHistogram kp_histogram_take_gain (const KpHistogram *total, KpHistogram *reported);

/* Returns: the least value that falls into @bucket. */
guint64 kp_histogram_bucket_floor (guint bucket);

/* Estimates the value below which @fraction of all lie. Returns: FALSE without a spread. */
gboolean kp_histogram_quantile (const KpHistogram *self, double fraction, guint64 *value);
