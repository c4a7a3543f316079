/* The VM didn't run for a while, and isn't simply paused now. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 5

static void
advise (const KpCase *vm, KpStallCause cause, KpFinding *finding)
{
  if (cause == KP_CAUSE_STOP_SIGNAL)
    kp_finding_advise (finding,
                       "Find what sends QEMU that signal, such as a backup script, cpulimit "
                       "or Ctrl-Z: 'perf trace -e signal:signal_generate' shows the sender.");
  else if (cause == KP_CAUSE_DEBUGGER)
    kp_finding_advise (finding, "Find who attaches to QEMU, as gdb, gcore and strace do.");
  else if (cause == KP_CAUSE_FROZEN_CGROUP)
    kp_finding_advise (finding,
                       "Find what writes to cgroup.freeze of QEMU's cgroup or one above it, "
                       "as 'systemctl freeze' and a container's pause do. Writing 0 thaws it.");
  else
    kp_remedy_propose_in (vm, "Move suspends, snapshots and migrations to a quiet hour. {}",
                          (KpVmChange){ KP_CHANGE_PAUSE_LESS }, finding);
  finding->trade_off = "Whoever stops the VM may need it still, as for a consistent backup.";
}

static gboolean
is_stop (const KpCase *vm, const KpStall *stall, gconstpointer unused)
{
  return stall->kind == KP_STALL_VM;
}

gboolean
kp_rule_vm_stalled (KpCase *vm, KpFinding *finding)
{
  const KpHarm *harm = &vm->findings->harm;
  const KpStallSum stalls = kp_case_explain_stalls_if (vm, is_stop, NULL);
  g_autofree char *story = NULL;

  if (kp_findings_find (vm->findings, "vm-paused") != NULL && stalls.longest == NULL)
    return FALSE;
  if (stalls.longest != NULL) {
    story = kp_case_tell_of_stalls (vm, &stalls);
    kp_finding_describe (finding, stalls.time_ns, "The VM didn't run %s.", story);
    kp_finding_prove_by_stalls (finding, vm, &stalls);
  } else if (harm->has_stop_stack && kp_case_reaches (vm, harm->stopped_ns, LEAST_PERCENT)) {
    kp_finding_describe (finding, harm->stopped_ns,
                         "The VM didn't run for %s, in spells of under a second, because of %s.",
                         kp_figure_time (harm->stopped_ns).text,
                         kp_stall_cause_describe (harm->stop_cause));
    kp_finding_prove (finding, kp_case_match_stops (vm));
  } else {
    return FALSE;
  }
  kp_finding_add_evidence (finding, "stopped_ns", harm->stopped_ns);
  advise (vm, stalls.longest != NULL ? stalls.longest->cause : harm->stop_cause, finding);
  return TRUE;
}
