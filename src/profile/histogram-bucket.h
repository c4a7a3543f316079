/* The buckets of every histogram: 0 to 3 by themselves, then four to each power of two, so a
 * bucket's middle is within 13% of any value in it. BPF programs include this file too. */
#pragma once

/* Values from 2^41, 36 minutes in nanoseconds, share the last. */
#define KP_HISTOGRAM_BUCKETS 160

static inline unsigned int
kp_histogram_bucket (unsigned long long value)
{
  unsigned int shift = 0;

  if (value >> 41)
    return KP_HISTOGRAM_BUCKETS - 1;
  /* BPF has no instruction that counts leading zeros. */
  for (unsigned int step = 32; step > 0; step /= 2) {
    if (value >> step >= 4) {
      value >>= step;
      shift += step;
    }
  }
  return 4 * shift + (unsigned int) value;
}
