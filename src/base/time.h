/* Time is in nanoseconds, on CLOCK_MONOTONIC. */
#pragma once

#include <glib.h>
#include <time.h>

#define KP_NS_PER_US G_GUINT64_CONSTANT (1000)
#define KP_NS_PER_MS G_GUINT64_CONSTANT (1000000)
#define KP_NS_PER_S G_GUINT64_CONSTANT (1000000000)

static inline guint64
kp_timespec_to_ns (const struct timespec *time)
{
  return time->tv_sec * KP_NS_PER_S + time->tv_nsec;
}

static inline guint64
kp_now_ns (void)
{
  struct timespec now;

  clock_gettime (CLOCK_MONOTONIC, &now);
  return kp_timespec_to_ns (&now);
}
