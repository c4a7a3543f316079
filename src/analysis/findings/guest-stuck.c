/* The guest's kernel has panicked, locked up or killed for memory; or a task can't be woken. */
#include "src/analysis/findings/rules.h"

/* Beyond the time after which a task counts as stuck. */
#define LEAST_STUCK_NS KP_NS_PER_S

#define READ_ITS_LOG KP_FOR_THE_OWNER "read the kernel's log, "

static gboolean
is_of_process (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const KpNotedProcess *process = data;

  return total->process != NULL && g_str_equal (total->process->name, process->name) &&
         (total->process->pid == process->pid || total->process->pid == 0);
}

static gboolean
describe_alarm (const KpCase *vm, KpNotedKind kind, KpFinding *finding)
{
  const GArray *noted = vm->guest.noted[kind];
  const KpNotedProcess *process;

  if (noted->len == 0)
    return FALSE;
  process = &g_array_index (noted, KpNotedProcess, 0);
  kp_finding_describe (finding, process->time_ns,
                       kind == KP_NOTED_PANIC
                           ? "The guest's kernel has panicked, in %s (pid %" G_GUINT64_FORMAT ")."
                           : "The guest has a soft lockup: %s (pid %" G_GUINT64_FORMAT
                             ") keeps a vCPU in the kernel, and lets nothing else run there.",
                       process->name, process->pid);
  kp_finding_add_evidence (finding, "seen_ns", process->time_ns);
  kp_finding_prove (finding, kp_case_match_if (vm, KP_EVENT_CPU, is_of_process, process));
  kp_finding_advise (finding, "%s",
                     kind == KP_NOTED_PANIC ? READ_ITS_LOG "on its console, and restart the guest."
                                            : READ_ITS_LOG
                         "and update the code in this stack, or stop what calls it.");
  finding->trade_off =
      "A restart loses the guest's state; 'kvmprof ps --stacks' shows it until then.";
  return TRUE;
}

static gboolean
describe_kills (const KpCase *vm, KpFinding *finding)
{
  const guint64 n_kills = kp_guest_counters_get (&vm->guest, KP_COUNTER_OOM_KILLS);
  const KpGuestCgroup *cgroup =
      vm->guest.cgroups->len > 0 ? &g_array_index (vm->guest.cgroups, KpGuestCgroup, 0) : NULL;
  const gboolean has_cgroup = cgroup != NULL && cgroup->n_oom_kills > 0;

  if (n_kills == 0)
    return FALSE;
  kp_finding_describe (finding, 0, "The guest's kernel killed %s %s for lack of memory%s%s.",
                       kp_figure_count (n_kills).text, n_kills > 1 ? "processes" : "process",
                       !has_cgroup                     ? ""
                       : cgroup->n_oom_kills < n_kills ? ", most often in the cgroup "
                                                       : ", in the cgroup ",
                       has_cgroup ? cgroup->path : "");
  kp_finding_add_evidence (finding, "oom_kills", n_kills);
  if (has_cgroup && cgroup->limit_bytes > 0)
    kp_finding_add_evidence (finding, "limit_bytes", cgroup->limit_bytes);
  kp_finding_advise (finding, READ_ITS_LOG "which names what it killed; and have that use less "
                                           "memory, or give it more.");
  finding->trade_off = "More memory only delays the next kill of a program that leaks it.";
  return TRUE;
}

/* Some drivers' threads idle in a sleep that can't be interrupted. */
static gboolean
is_stuck (const KpCase *vm, const KpStackTotal *total, gconstpointer unused)
{
  const KpWaitKind kind = kp_wait_kind_of_thread (total->thread);

  return (total->flags & KP_TASK_STUCK) && kind != KP_WAIT_WORK && total->process != NULL &&
         (kind != KP_WAIT_OTHER || !(total->flags & KP_TASK_OF_KERNEL));
}

static gboolean
describe_sleepers (const KpCase *vm, KpFinding *finding)
{
  const KpMatch stuck = kp_case_match_if (vm, KP_EVENT_GUEST_WAIT, is_stuck, NULL);
  const KpStackTotal *heaviest = kp_match_get_heaviest (stuck);

  if (heaviest == NULL || stuck.weight_ns < LEAST_STUCK_NS ||
      vm->findings->harm.stopped_ns >= KP_LEAST_SPELL_NS || !kp_case_sees_tasks (vm))
    return FALSE;

  kp_finding_describe (
      finding, stuck.weight_ns,
      "In the guest, %s waited for %s in uninterruptible sleep, for seconds on end.",
      heaviest->process->name, kp_wait_kind_describe (kp_wait_kind_of_thread (heaviest->thread)));
  kp_finding_add_evidence (finding, "stuck_ns", stuck.weight_ns);
  kp_finding_prove (finding, stuck);
  kp_finding_advise (finding,
                     KP_FOR_THE_OWNER "this stack shows what it waits for, such as a frozen "
                                      "file system or a server that has gone. 'kvmprof ps "
                                      "--stacks' shows all tasks.");
  finding->trade_off = "Such a task mostly can't be killed until its wait ends.";
  return TRUE;
}

gboolean
kp_rule_guest_stuck (KpCase *vm, KpFinding *finding)
{
  static const char *const causes[] = { "vm-paused", "vm-stalled", "balloon", NULL };
  const gboolean has_run = vm->findings->harm.stopped_ns < KP_LEAST_SPELL_NS &&
                           kp_findings_find (vm->findings, "vm-paused") == NULL;

  /* These are grave, however little time they took. */
  if (describe_alarm (vm, KP_NOTED_PANIC, finding) ||
      (has_run && describe_alarm (vm, KP_NOTED_LOCKUP, finding)) || describe_kills (vm, finding)) {
    finding->rank_ns = vm->duration_ns;
    kp_finding_follow_causes (finding, vm, causes);
    return TRUE;
  }
  if (!describe_sleepers (vm, finding))
    return FALSE;
  kp_finding_follow_causes (finding, vm, NULL);
  return TRUE;
}
