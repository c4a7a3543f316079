#include "src/analysis/findings/coverage.h"

#include "src/profile/cgroup-limits.h"
#include "src/profile/facts.h"

/* Less than this, of the vCPUs' time, can hide no loss that would be a finding. */
#define NEGLIGIBLE_PERCENT 10

static void
add_check (GArray *checks, const char *id, const char *subject, gboolean is_done,
           gboolean is_important)
{
  g_array_append_vals (checks, &(KpCheck){ id, subject, is_done, is_important }, 1);
}

static gboolean
is_negligible (const KpBudget *vcpus, guint64 time_ns)
{
  return time_ns < vcpus->wall_ns / 100 * NEGLIGIBLE_PERCENT;
}

static void
check_vcpus (const KpCase *vm, GArray *checks)
{
  const KpBudget *vcpus = &vm->vcpus;

  add_check (checks, "vcpu-waits", "the vCPUs' waits",
             is_negligible (vcpus, kp_budget_get_unaccounted_ns (vcpus)), TRUE);
  if (!kp_case_is_emulated (vm))
    add_check (checks, "exits", "exits", vm->findings->harm.has_exits,
               !is_negligible (vcpus, vcpus->parts_ns[KP_PART_RUNNING]));
  if (kp_case_hides_idling (vm))
    add_check (checks, "guest-idling", "whether the guest idles (cpu-pm)", FALSE, FALSE);
}

static void
check_disks (const KpCase *vm, GArray *checks)
{
  const gboolean are_unfound = vm->disks->len == 0 && kp_profile_has_gap (vm->profile, "io");

  add_check (checks, "disks", "disk requests",
             vm->findings->harm.unseen_disk == NULL && !are_unfound, TRUE);
}

static void
check_network (const KpCase *vm, GArray *checks)
{
  gboolean is_done = kp_profile_get_fact (vm->profile, KP_FACT_NET) != NULL;

  for (guint i = 0; i < vm->nics->len; i++)
    is_done &= g_array_index (vm->nics, KpNicUse, i).side != KP_N_NET_SIDES;
  add_check (checks, "network", "the network", is_done, FALSE);
}

/* What an earlier release couldn't measure would only have explained a loss, or refined it. */
static void
check_release (const KpCase *vm, GArray *checks)
{
  if (vm->findings->cost.has_cpu_times) {
    if (kp_case_get_number (vm, KP_FACT_CGROUPS) != 0 && !kp_profile_has_all_limits (vm->profile))
      add_check (checks, "limits", "the limits of some cgroups", FALSE, FALSE);
    return;
  }
  add_check (checks, "own-cost", "kvmprof's own cost", FALSE, FALSE);
  add_check (checks, "lock-holders", "who held locks", FALSE, FALSE);
  add_check (checks, "failed-polls", "failed halt polls", FALSE, FALSE);
  if (kp_profile_get_fact (vm->profile, KP_FACT_SUMS) == NULL && vm->disks->len > 0)
    add_check (checks, "guest-requests", "the guest's side of its disks", FALSE, FALSE);
}

GArray *
kp_coverage_list (const KpCase *vm)
{
  GArray *checks = g_array_new (FALSE, FALSE, sizeof (KpCheck));

  check_vcpus (vm, checks);
  check_disks (vm, checks);
  add_check (checks, "stalls", "stalls", vm->findings->harm.has_stops, TRUE);
  if (kp_selection_get_duration_ns (vm->selection) >= vm->duration_ns + KP_LEAST_SPELL_NS / 2)
    add_check (checks, "damaged", "the damaged part of the file", FALSE, TRUE);
  check_release (vm, checks);
  check_network (vm, checks);
  add_check (checks, "guest-waits", "waits inside the guest",
             vm->sampled_ns > vm->duration_ns / 2 && vm->guest.covered_ns > vm->duration_ns / 2,
             FALSE);
  return checks;
}
