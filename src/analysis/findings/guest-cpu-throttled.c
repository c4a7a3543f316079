/* A quota inside the guest holds its tasks back. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10

/* Returns: (nullable) */
static const KpGuestCgroup *
find_most_throttled (const KpCase *vm)
{
  const KpGuestCgroup *worst = NULL;

  for (guint i = 0; i < vm->guest.cgroups->len; i++) {
    const KpGuestCgroup *cgroup = &g_array_index (vm->guest.cgroups, KpGuestCgroup, i);

    if (cgroup->throttled_ns > (worst != NULL ? worst->throttled_ns : 0))
      worst = cgroup;
  }
  return worst;
}

static gboolean
is_within (const char *path, const char *folder)
{
  return path != NULL && g_str_has_prefix (path, folder) &&
         (path[strlen (folder)] == '\0' || path[strlen (folder)] == '/');
}

static gboolean
is_held_by (const KpCase *vm, const KpStackTotal *total, gconstpointer cgroup)
{
  return kp_wait_kind_of_thread (total->thread) == KP_WAIT_QUOTA && total->process != NULL &&
         is_within (total->process->texts.cgroup, ((const KpGuestCgroup *) cgroup)->path);
}

static gboolean
describe_cgroup (const KpCase *vm, const KpGuestCgroup *cgroup, KpFinding *finding)
{
  const KpMatch waits = kp_case_match_if (vm, KP_EVENT_GUEST_WAIT, is_held_by, cgroup);
  const KpStackTotal *worst = kp_match_get_heaviest (waits);
  g_autofree char *quota =
      g_strdup_printf (" of %s CPUs", kp_figure_cpus (cgroup->quota_ns_per_s).text);

  if (!kp_case_reaches (vm, cgroup->throttled_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (finding, cgroup->throttled_ns,
                       "In the guest, the cgroup %s%s%s%s was throttled for %s by its quota%s.",
                       cgroup->path, worst != NULL ? ", with " : "",
                       worst != NULL ? worst->process->name : "", worst != NULL ? "," : "",
                       kp_figure_time (cgroup->throttled_ns).text,
                       cgroup->quota_ns_per_s > 0 ? quota : "");
  kp_finding_add_evidence (finding, "guest_throttled_ns", cgroup->throttled_ns);
  kp_finding_add_evidence (finding, "throttlings", cgroup->n_throttlings);
  kp_finding_prove (finding, waits);
  return TRUE;
}

/* For a guest whose cgroups weren't read. */
static gboolean
describe_process (const KpCase *vm, KpFinding *finding)
{
  const KpProcessWaits *waiter =
      kp_case_sees_tasks (vm) ? kp_case_find_waiter (vm, KP_WAIT_QUOTA) : NULL;

  if (waiter == NULL || !kp_case_reaches (vm, waiter->time_ns[KP_WAIT_QUOTA], LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (finding, waiter->time_ns[KP_WAIT_QUOTA],
                       "In the guest, %s waited %s because its cgroup had used up its quota.",
                       waiter->process.name, kp_figure_time (waiter->time_ns[KP_WAIT_QUOTA]).text);
  kp_finding_add_evidence (finding, "waited_ns", waiter->time_ns[KP_WAIT_QUOTA]);
  kp_finding_prove (finding, kp_case_match_guest_waits (vm, KP_WAIT_QUOTA, waiter->process.name));
  return TRUE;
}

gboolean
kp_rule_guest_cpu_throttled (KpCase *vm, KpFinding *finding)
{
  static const char *const causes[] = { "vm-paused", "vm-stalled", NULL };
  const KpGuestCgroup *cgroup = find_most_throttled (vm);

  if (!(cgroup != NULL ? describe_cgroup (vm, cgroup, finding) : describe_process (vm, finding)))
    return FALSE;
  kp_finding_advise (finding, KP_FOR_THE_OWNER
                     "raise that cgroup's cpu.max, which is a unit's "
                     "CPUQuota= or a container's CPU limit. More vCPUs won't help.");
  finding->trade_off = "The guest's other work then gets less.";
  kp_finding_follow_causes (finding, vm, causes);
  return TRUE;
}
