/* For sorting and comparing numbers. */
#pragma once

#include <glib.h>

/* Orders the larger first. */
static inline int
kp_compare_falling (guint64 a, guint64 b)
{
  return (a < b) - (a > b);
}

/* A GCompareDataFunc for keys that begin with a guint64. */
static inline int
kp_compare_u64_keys (gconstpointer left, gconstpointer right, gpointer unused)
{
  return kp_compare_falling (*(const guint64 *) right, *(const guint64 *) left);
}

/* Returns: how far @whole exceeds @part. */
static inline guint64
kp_excess (guint64 whole, guint64 part)
{
  return whole - MIN (whole, part);
}
