#include "src/profile/cgroup-limits.h"

#include "src/profile/facts.h"

/* A profile that doesn't say is from a release that read only cgroup v2. */
gboolean
kp_profile_has_all_limits (const KpProfile *profile)
{
  const char *seen = kp_profile_get_fact (profile, KP_FACT_CGROUPS_SEEN);

  return seen != NULL ? g_str_equal (seen, "all")
                      : g_strcmp0 (kp_profile_get_fact (profile, KP_FACT_CGROUPS), "2") == 0;
}
