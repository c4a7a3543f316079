/* Numbers as people read them. Nothing here depends on the locale. */
#pragma once

#include <glib.h>

/* Returned by value, so that several can stand in one printf(). */
typedef struct {
  char text[32];
} KpFigure;

KpFigure kp_figure_count (guint64 count);               /* 12,345 */
KpFigure kp_figure_time (guint64 ns);                   /* 12.3 ms */
KpFigure kp_figure_bytes (guint64 bytes);               /* 12.3 MiB */
KpFigure kp_figure_cpus (guint64 ns_per_s);             /* 0.25 */
KpFigure kp_figure_share (guint64 part, guint64 whole); /* 12.3%; 0% and 100% only if exactly so. */

/* Returns: the nearest whole number that fits. */
static inline guint64
kp_figure_round (double value)
{
  return value > 0 ? (guint64) MIN (value + 0.5, (double) G_MAXINT64) : 0;
}
