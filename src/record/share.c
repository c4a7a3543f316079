#include "src/record/share.h"

#include "src/base/compare.h"

#include "src/base/figure.h"

static guint64 *
get_part (KpParts parts, guint index)
{
  return (guint64 *) (parts.first + index * parts.stride);
}

guint64
kp_parts_sum (KpParts parts)
{
  guint64 sum = 0;

  for (guint i = 0; i < parts.count; i++)
    sum += *get_part (parts, i);
  return sum;
}

gboolean
kp_parts_fit (KpParts parts, guint64 whole)
{
  const guint64 sum = kp_parts_sum (parts);
  guint64 passed = 0, given = 0;

  /* It is the running sum that is rounded, so the errors don't add up. */
  for (guint i = 0; i < parts.count && sum > 0 && sum != whole; i++) {
    guint64 *part = get_part (parts, i);
    guint64 due;

    passed += *part;
    due = passed == sum ? whole : kp_figure_round ((double) whole * (double) passed / (double) sum);
    *part = CLAMP (due, given, whole) - given;
    given += *part;
  }
  return sum > 0;
}

guint64
kp_parts_limit (KpParts parts, guint64 whole)
{
  const guint64 sum = kp_parts_sum (parts);

  if (sum > whole)
    kp_parts_fit (parts, whole);
  return kp_excess (whole, sum);
}
