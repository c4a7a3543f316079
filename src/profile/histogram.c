#include "src/profile/histogram.h"

void
kp_histogram_add (KpHistogram *self, guint64 value)
{
  self->count++;
  self->sum += value;
  self->buckets[kp_histogram_bucket (value)]++;
}

void
kp_histogram_merge (KpHistogram *self, const KpHistogram *other)
{
  self->count += other->count;
  self->sum += other->sum;
  for (guint i = 0; i < KP_HISTOGRAM_BUCKETS; i++)
    self->buckets[i] += other->buckets[i];
}

KpHistogram
kp_histogram_take_gain (const KpHistogram *total, KpHistogram *reported)
{
  KpHistogram gain = { kp_take_gain (total->count, &reported->count),
                       kp_take_gain (total->sum, &reported->sum) };

  for (guint i = 0; i < KP_HISTOGRAM_BUCKETS; i++)
    gain.buckets[i] = kp_take_gain (total->buckets[i], &reported->buckets[i]);
  return gain;
}

guint64
kp_histogram_bucket_floor (guint bucket)
{
  return bucket < 4 ? bucket : (guint64) (4 + bucket % 4) << (bucket / 4 - 1);
}

gboolean
kp_histogram_quantile (const KpHistogram *self, double fraction, guint64 *value)
{
  double total = 0;
  double seen = 0;

  for (guint i = 0; i < KP_HISTOGRAM_BUCKETS; i++)
    total += (double) self->buckets[i];

  for (guint i = 0; i < KP_HISTOGRAM_BUCKETS; i++) {
    seen += (double) self->buckets[i];
    if (self->buckets[i] > 0 && seen >= fraction * total) {
      *value = (kp_histogram_bucket_floor (i) + kp_histogram_bucket_floor (i + 1)) / 2;
      return TRUE;
    }
  }
  return FALSE;
}
