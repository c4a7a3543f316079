/* The guest is short of memory, and its tasks wait while it moves pages in and out. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10

/* A guest that streams through a file reclaims too, but doesn't need those pages again. */
#define LEAST_REGRETTED_DIVISOR 10

/* A smaller balloon is not what the guest lacks. */
#define LEAST_BALLOON_DIVISOR 20

static guint64
get (const KpCase *vm, KpGuestCounter counter)
{
  return kp_guest_counters_get (&vm->guest, counter);
}

static guint64
count_paged_bytes (const KpCase *vm)
{
  return get (vm, KP_COUNTER_SWAPPED_IN) + get (vm, KP_COUNTER_SWAPPED_OUT) +
         get (vm, KP_COUNTER_REFAULTED);
}

static KpMatch
match_reclaim (const KpCase *vm)
{
  static const char *const signs[] = { "try_to_free_pages_[g]", "try_to_free_mem_cgroup_pages_[g]",
                                       "balance_pgdat_[g]", "do_swap_page_[g]", NULL };

  return kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, signs);
}

/* Pages that zswap keeps show only as major faults. Without counters, only stacks can tell. */
static gboolean
needs_pages_again (const KpCase *vm)
{
  static const char *const signs[] = { "do_swap_page_[g]", "add_to_swap_[g]", "*swap_writepage_[g]",
                                       NULL };

  if (kp_guest_counters_have (&vm->guest, KP_COUNTER_SWAPPED_IN))
    return MAX (count_paged_bytes (vm), get (vm, KP_COUNTER_MAJOR_FAULTS) * KP_GUEST_PAGE_SIZE) >
           get (vm, KP_COUNTER_RECLAIMED) / LEAST_REGRETTED_DIVISOR;
  return kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, signs).weight_ns >
         match_reclaim (vm).weight_ns / LEAST_REGRETTED_DIVISOR;
}

/* Returns: what it cost. */
static guint64
describe_harm (const KpCase *vm, KpFinding *finding, GString *text)
{
  const KpMatch reclaim = match_reclaim (vm);
  const KpProcessWaits *waiter =
      kp_case_sees_tasks (vm) ? kp_case_find_waiter (vm, KP_WAIT_MEMORY) : NULL;
  const guint64 waited_ns = waiter != NULL ? waiter->time_ns[KP_WAIT_MEMORY] : 0;
  const guint64 reclaim_ns = kp_case_weigh_vcpu_time (vm, reclaim.weight_ns);
  const guint64 some_ns = MIN (get (vm, KP_COUNTER_MEMORY_SOME), vm->guest.covered_ns);

  kp_finding_prove (finding, kp_match_choose_heavier (
                                 reclaim, kp_case_match_guest_waits (vm, KP_WAIT_MEMORY, NULL)));
  if (kp_guest_counters_have (&vm->guest, KP_COUNTER_MEMORY_SOME)) {
    kp_finding_add_evidence (finding, "pressure_ns", some_ns);
    kp_finding_add_evidence (finding, "full_pressure_ns", get (vm, KP_COUNTER_MEMORY_FULL));
  }

  /* The kernel's pressure leaves out waits for pages that it didn't hold to be in use. */
  if (kp_case_reaches (vm, some_ns, LEAST_PERCENT)) {
    g_string_append_printf (text, "its tasks stalled on that in %s of the time",
                            kp_figure_share (some_ns, vm->guest.covered_ns).text);
    return MAX (some_ns, MAX (reclaim_ns, waited_ns));
  }
  g_string_append_printf (text, "it spent %s of CPU time on paging",
                          kp_figure_time (reclaim.weight_ns).text);
  kp_finding_add_evidence (finding, "guest_reclaim_ns", reclaim.weight_ns);
  if (waiter != NULL) {
    g_string_append_printf (text, ", and %s waited %s", waiter->process.name,
                            kp_figure_time (waited_ns).text);
    kp_finding_add_evidence (finding, "waited_ns", waited_ns);
  }
  return MAX (reclaim_ns, waited_ns);
}

/* Returns: (nullable): the cgroup that hit its limit most often. */
static const KpGuestCgroup *
find_limit (const KpCase *vm)
{
  const KpGuestCgroup *worst = NULL;

  for (guint i = 0; i < vm->guest.cgroups->len; i++) {
    const KpGuestCgroup *cgroup = &g_array_index (vm->guest.cgroups, KpGuestCgroup, i);

    if (cgroup->limit_bytes > 0 && cgroup->n_limit_hits > (worst != NULL ? worst->n_limit_hits : 0))
      worst = cgroup;
  }
  return worst;
}

/* The largest process need not be in the cgroup that is at its limit. */
static void
name_holder (const KpCase *vm, KpFinding *finding, GString *text)
{
  const GArray *holders = vm->guest.noted[KP_NOTED_HOLDER];
  const KpGuestCgroup *limit = find_limit (vm);

  if (limit != NULL) {
    g_string_append_printf (text, " The cgroup %s is at its limit of %s.", limit->path,
                            kp_figure_bytes (limit->limit_bytes).text);
    kp_finding_add_evidence (finding, "limit_hits", limit->n_limit_hits);
  }
  if (holders->len > 0) {
    const KpNotedProcess *holder = &g_array_index (holders, KpNotedProcess, 0);

    g_string_append_printf (text,
                            " Its largest process is %s (pid %" G_GUINT64_FORMAT "), with %s.",
                            holder->name, holder->pid, kp_figure_bytes (holder->bytes).text);
    kp_finding_add_evidence (finding, "holder_bytes", holder->bytes);
  }
  kp_finding_advise (finding, KP_FOR_THE_OWNER "%s.",
                     limit != NULL
                         ? "raise that cgroup's memory.max or memory.high, or have it use less"
                         : "use less memory, or ask for more");
}

static void
name_balloon (const KpCase *vm, KpFinding *finding, GString *text)
{
  const guint64 left_kib = kp_case_get_number (vm, KP_FACT_BALLOONED);
  const guint64 most_kib = kp_case_get_number (vm, KP_FACT_MEMORY);
  const gboolean is_counted = kp_guest_counters_have (&vm->guest, KP_COUNTER_BALLOON);
  const guint64 taken = is_counted     ? get (vm, KP_COUNTER_BALLOON)
                        : left_kib > 0 ? kp_excess (most_kib, left_kib) * 1024
                                       : 0;

  if (taken > 0) {
    g_string_append_printf (text, " The balloon has taken %s.", kp_figure_bytes (taken).text);
    kp_finding_add_evidence (finding, "balloon_bytes", taken);
  } else if (is_counted) {
    g_string_append (text, " The balloon has taken none.");
  }
  if (find_limit (vm) != NULL)
    return;
  if (taken > MAX (get (vm, KP_COUNTER_MEMORY), left_kib * 1024) / LEAST_BALLOON_DIVISOR)
    kp_remedy_propose_in (vm, "The host can give back what the balloon took, with {}.",
                          (KpVmChange){ KP_CHANGE_BALLOON_SIZE }, finding);
  else
    kp_remedy_propose_in (vm, "The host can raise {}.", (KpVmChange){ KP_CHANGE_MEMORY }, finding);
}

/* Where paging is most of what the disks carry, whatever else is found of them follows from it. */
static void
explain_disks (KpCase *vm, const KpFinding *finding)
{
  guint64 bytes = 0;

  for (guint i = 0; i < vm->disks->len; i++)
    bytes += kp_disk_get_asked (&g_array_index (vm->disks, KpDiskUse, i), KP_TRANSFERS).bytes;
  if (vm->guest.covered_ns == 0 || count_paged_bytes (vm) < bytes / 2)
    return;
  vm->highest_rank_ns = finding->rank_ns;
  for (guint i = 0; i < vm->disks->len; i++)
    vm->is_disk_explained[i] |=
        kp_disk_get_asked (&g_array_index (vm->disks, KpDiskUse, i), KP_TRANSFERS).bytes >
        bytes / 4;
}

gboolean
kp_rule_guest_swapping (KpCase *vm, KpFinding *finding)
{
  static const char *const causes[] = { "vm-paused",     "vm-stalled",       "disk-hung", "balloon",
                                        "host-swapping", "memory-throttled", NULL };
  g_autoptr (GString) text = g_string_new ("The guest is short of memory: ");
  guint64 cost_ns;

  if (!needs_pages_again (vm))
    return FALSE;
  cost_ns = describe_harm (vm, finding, text);
  if (!kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  g_string_append_c (text, '.');
  if (kp_guest_counters_have (&vm->guest, KP_COUNTER_SWAPPED_IN)) {
    kp_finding_add_evidence (finding, "swapped_in_bytes", get (vm, KP_COUNTER_SWAPPED_IN));
    kp_finding_add_evidence (finding, "swapped_out_bytes", get (vm, KP_COUNTER_SWAPPED_OUT));
    kp_finding_add_evidence (finding, "refaulted_bytes", get (vm, KP_COUNTER_REFAULTED));
  }
  name_holder (vm, finding, text);
  name_balloon (vm, finding, text);
  kp_finding_describe (finding, cost_ns, "%s", text->str);
  finding->trade_off = "A faster disk would only make its paging quicker.";
  kp_finding_follow_causes (finding, vm, causes);
  explain_disks (vm, finding);
  return TRUE;
}
