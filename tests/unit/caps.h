/* For tests of hostile input, which must be refused before it costs much. */
#pragma once

#include <glib.h>
#include <sys/resource.h>

/* From here on this program dies beyond @mib of memory or @seconds of CPU time, which no load on
 * the machine uses up. A sanitizer reserves terabytes, so tests/run.sh also runs these without. */
static inline void
cap_resources (rlim_t mib, rlim_t seconds)
{
  if (KP_SANITIZED)
    return;
  g_assert_no_errno (setrlimit (RLIMIT_CPU, &(struct rlimit){ seconds, seconds }));
  g_assert_no_errno (setrlimit (RLIMIT_DATA, &(struct rlimit){ mib << 20, mib << 20 }));
}
