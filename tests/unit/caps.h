/* For tests of hostile input, which must be refused before it costs much. */
#pragma once

#include <glib.h>
#include <sys/resource.h>
#include <time.h>

/* Returns: the CPU seconds that this machine takes to format twelve million numbers. */
static inline double
measure_unit_of_work (void)
{
  const clock_t start = clock ();

  for (guint i = 0; i < 500000; i++)
    g_free (g_strdup_printf ("%u", i));
  return 24.0 * (double) (clock () - start) / CLOCKS_PER_SEC;
}

/* From here on this program dies beyond @mib of memory or @n_units of work, so a slower machine
 * gets more time. A sanitizer reserves terabytes, so tests/run.sh also runs the tests without. */
static inline void
cap_resources (rlim_t mib, guint n_units)
{
  rlim_t seconds;

  if (KP_SANITIZED)
    return;
  seconds = (rlim_t) (n_units * measure_unit_of_work ()) + 1;
  g_assert_no_errno (setrlimit (RLIMIT_CPU, &(struct rlimit){ seconds, seconds }));
  g_assert_no_errno (setrlimit (RLIMIT_DATA, &(struct rlimit){ mib << 20, mib << 20 }));
}
