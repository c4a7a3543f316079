/* Fits parts to their whole, with nothing lost to rounding. */
#pragma once

#include <glib.h>

/* Where the parts lie: a guint64 in each element of an array. */
typedef struct {
  guint8 *first;
  gsize stride;
  guint count;
} KpParts;

#define KP_PARTS(numbers, n) ((KpParts){ (guint8 *) (numbers), sizeof (guint64), n })
#define KP_PARTS_IN(elements, n, member)                                                           \
  ((KpParts){ (n) > 0 ? (guint8 *) &(elements)->member : NULL, sizeof *(elements), n })

guint64 kp_parts_sum (KpParts parts);

/* Scales them to add up to @whole. Returns: FALSE if they are all 0, and so can't be. */
gboolean kp_parts_fit (KpParts parts, guint64 whole);

/* Scales them down, if they add up to more than @whole. Returns: what they leave of it. */
guint64 kp_parts_limit (KpParts parts, guint64 whole);
