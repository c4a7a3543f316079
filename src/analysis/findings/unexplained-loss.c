/* The VM lost time that no other finding explains. This says where, so that it is never hidden. */
#include "src/analysis/findings/rules.h"

#define LEAST_WAITING_PERCENT 20
#define LEAST_BLOCKED_PERCENT 10
#define LEAST_WITH_EXITS_PERCENT 45
#define LEAST_DISK_PERCENT 25

/* Requests that take less than this, in all, are no loss. */
#define FAIR_REQUEST_NS (20 * KP_NS_PER_MS)
#define FAIR_NS_PER_BYTE 100

/* Requests queue up for seconds behind a fault of their disk, or for want of CPU time. */
static gboolean
is_left_over (const KpCase *vm, const KpStall *stall, gconstpointer unused)
{
  return stall->disk == NULL || !(vm->is_disk_explained[stall->disk->number] || vm->is_starved);
}

static const char *
explain_blocking (const KpCase *vm, KpMatch blocking)
{
  const KpStackTotal *heaviest = kp_match_get_heaviest (blocking);
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  guint depth;

  if (heaviest == NULL)
    return "something unknown";
  depth = kp_functions_unfold (kp_selection_get_functions (vm->selection), heaviest->stack, path);
  return kp_activity_explain_wait (path, depth)->description;
}

static KpMatch
match_time_without_cpu (const KpCase *vm)
{
  const gboolean is_throttled = kp_case_get_unexplained_ns (vm, KP_PART_THROTTLED) >
                                kp_case_get_unexplained_ns (vm, KP_PART_RUN_QUEUE);

  return kp_case_match_queue (vm, is_throttled ? KP_PART_THROTTLED : KP_PART_RUN_QUEUE, NULL);
}

/* Many vCPUs that mostly idle lose much of their little time to waking up, and that harms none. */
static guint64
weigh_by_worst_vcpu (const KpCase *vm, guint64 lost_ns)
{
  guint64 most_ns = 0;

  for (guint i = 0; i < vm->budgets->len; i++) {
    const KpBudget *budget = &g_array_index (vm->budgets, KpBudget, i);

    if (budget->thread->role == KP_ROLE_VCPU)
      most_ns = MAX (most_ns, kp_excess (budget->wall_ns, budget->parts_ns[KP_PART_IDLE]) /
                                  MAX (budget->n_threads, 1));
  }
  return kp_scale_down (lost_ns, most_ns,
                        kp_excess (vm->vcpus.wall_ns, vm->vcpus.parts_ns[KP_PART_IDLE]));
}

static gboolean
describe_vcpus (KpCase *vm, KpFinding *finding)
{
  const guint64 no_cpu_ns = kp_case_get_unexplained_ns (vm, KP_PART_RUN_QUEUE) +
                            kp_case_get_unexplained_ns (vm, KP_PART_THROTTLED);
  const guint64 blocked_ns = kp_case_get_unexplained_ns (vm, KP_PART_BLOCKED);
  const guint64 exit_ns = kp_case_get_unexplained_ns (vm, KP_PART_KVM);
  const guint64 all_ns = no_cpu_ns + blocked_ns + exit_ns;
  g_autofree char *place = NULL;
  KpMatch match;

  if (!kp_case_reaches (vm, weigh_by_worst_vcpu (vm, no_cpu_ns + blocked_ns),
                        LEAST_WAITING_PERCENT) &&
      !kp_case_reaches (vm, kp_case_weigh_vcpu_time (vm, blocked_ns), LEAST_BLOCKED_PERCENT) &&
      !kp_case_reaches (vm, weigh_by_worst_vcpu (vm, all_ns), LEAST_WITH_EXITS_PERCENT))
    return FALSE;
  if (blocked_ns >= MAX (no_cpu_ns, exit_ns)) {
    match = kp_case_match_blocked_vcpus (vm);
    place = g_strconcat ("blocked, on ", explain_blocking (vm, match), NULL);
  } else if (exit_ns >= no_cpu_ns) {
    match = kp_case_match_reason_stacks (vm, "*");
    place = g_strdup ("in exits");
  } else {
    match = match_time_without_cpu (vm);
    place = g_strdup ("waiting for a host CPU");
  }
  kp_finding_describe (
      finding, weigh_by_worst_vcpu (vm, all_ns),
      "No known cause explains the loss of %s of the vCPUs' time. Most of that was spent %s.",
      kp_case_share_vcpu_time (vm, all_ns).text, place);
  kp_finding_add_evidence (finding, "no_cpu_ns", no_cpu_ns);
  kp_finding_add_evidence (finding, "blocked_ns", blocked_ns);
  kp_finding_add_evidence (finding, "in_exits_ns", exit_ns);
  kp_finding_prove (finding, match);
  return TRUE;
}

/* A lack of CPU time slows every request, and is another finding's. */
static guint64
measure_disk (const KpCase *vm, const KpDiskUse *disk)
{
  const KpLoad asked = kp_disk_get_asked (disk, KP_ALL_OPS);

  return vm->is_disk_explained[disk->number] || vm->is_starved
             ? 0
             : kp_excess (asked.time_ns,
                          asked.count * FAIR_REQUEST_NS + asked.bytes * FAIR_NS_PER_BYTE);
}

static gboolean
describe_disk (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure_disk, LEAST_DISK_PERCENT, &cost_ns);
  const KpDiskTime *time = disk != NULL ? kp_case_get_disk_time (vm, disk) : NULL;
  const char *place = "";
  KpMatch match;
  KpLoad asked;

  if (disk == NULL)
    return FALSE;
  asked = kp_disk_get_asked (disk, KP_ALL_OPS);
  match = kp_case_match_requests (vm, disk, KP_ALL_OPS, cost_ns);
  if (time->is_known)
    place = time->storage_ns >= time->qemu_ns + time->thread_wait_ns
                ? " Most of that was spent in the storage."
                : " Most of that was spent in QEMU.";
  kp_finding_describe (finding, cost_ns,
                       "No known cause explains why %s requests to disk %s took %s each.%s",
                       kp_figure_count (asked.count).text, disk->name,
                       kp_figure_each (asked.time_ns, asked.count).text, place);
  kp_finding_add_evidence (finding, "requests", asked.count);
  kp_finding_add_evidence (finding, "request_ns", asked.time_ns);
  kp_finding_prove (finding, match);
  return TRUE;
}

static gboolean
describe_stalls (KpCase *vm, KpFinding *finding)
{
  const KpStallSum stalls = kp_case_explain_stalls_if (vm, is_left_over, NULL);
  g_autofree char *victim = NULL;
  g_autofree char *story = NULL;

  if (stalls.longest == NULL)
    return FALSE;
  victim = kp_stall_name_victim (stalls.longest);
  story = kp_case_tell_of_stalls (vm, &stalls);
  kp_finding_describe (finding, stalls.time_ns, "No known fault explains why %s stalled %s.",
                       victim, story);
  kp_finding_prove_by_stalls (finding, vm, &stalls);
  finding->holder = stalls.longest->holder;
  return TRUE;
}

gboolean
kp_rule_unexplained_loss (KpCase *vm, KpFinding *finding)
{
  if (!describe_stalls (vm, finding) && !describe_vcpus (vm, finding) &&
      !describe_disk (vm, finding))
    return FALSE;
  kp_finding_weigh_proof (finding, vm->selection);
  if (finding->proof.view != KP_EVENT_QUEUE && finding->proof.weight_ns > finding->proof.untaken_ns)
    kp_finding_advise (finding,
                       "Start from this stack; the page shows the others, and when they came.");
  else
    kp_finding_advise (
        finding,
        "Start from the time budget, and see what else runs on the host's CPUs, or beneath them.");
  finding->trade_off = "kvmprof doesn't know the cause, so it offers no change.";
  return TRUE;
}
