/* For sorting. */
#pragma once

#include <glib.h>

/* Orders the larger first. */
static inline int
kp_compare_falling (guint64 a, guint64 b)
{
  return (a < b) - (a > b);
}
