/* Time is in nanoseconds, on CLOCK_MONOTONIC. */
#pragma once

#include <glib.h>
#include <time.h>

#define KP_NS_PER_US G_GUINT64_CONSTANT (1000)
#define KP_NS_PER_MS G_GUINT64_CONSTANT (1000000)
#define KP_NS_PER_S G_GUINT64_CONSTANT (1000000000)

/* A moment is too short to judge a rate by. */
#define KP_LEAST_RATE_SPAN_NS (KP_NS_PER_S / 2)

static inline guint64
kp_timespec_to_ns (const struct timespec *time)
{
  return time->tv_sec * KP_NS_PER_S + time->tv_nsec;
}

static inline guint64
kp_read_clock_ns (clockid_t clock)
{
  struct timespec now = { 0 };

  clock_gettime (clock, &now);
  return kp_timespec_to_ns (&now);
}

static inline guint64
kp_now_ns (void)
{
  return kp_read_clock_ns (CLOCK_MONOTONIC);
}

/* Returns: when this clock began, in nanoseconds since 1970. Time spent suspended makes it later.
 */
static inline guint64
kp_get_booted_at (void)
{
  return kp_read_clock_ns (CLOCK_REALTIME) - kp_now_ns ();
}
