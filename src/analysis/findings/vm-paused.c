/* The VM was not running at all. */
#include "src/analysis/findings/rules.h"

static void
advise (const KpCase *vm, const char *reason, KpFinding *finding)
{
  if (g_str_has_prefix (reason, KP_PAUSED_BY_DISK)) {
    kp_finding_advise (
        finding, "%s, then resume the VM.",
        strstr (reason, "no space") != NULL
            ? "Free space on the file system or pool that holds that disk's image"
            : "Repair the storage behind that disk; the host's kernel log has the error");
    finding->trade_off = "If the fault remains, the VM pauses again at once.";
    finding->command = kp_remedy_virsh (vm, "resume", "%s", "");
  } else if (g_str_has_prefix (reason, KP_PAUSED_BY_USER)) {
    kp_finding_advise (finding, "Resume it.");
    finding->trade_off = "Whoever suspended it may need it still, as for a backup.";
    finding->command = kp_remedy_virsh (vm, "resume", "%s", "");
  } else {
    kp_finding_advise (finding, "Let that end, or undo it. %s",
                       kp_remedy_pick (vm, "The domain's log has the details.",
                                       "'kill -CONT' continues a stopped QEMU."));
    finding->trade_off = "Cutting a migration, a save or a snapshot short loses its work.";
  }
}

gboolean
kp_rule_vm_paused (KpCase *vm, KpFinding *finding)
{
  static const char *const parked[] = { "qemu_cond_wait_impl", "pthread_cond_wait", NULL };
  static const char *const stopped[] = { "do_signal_stop_[k]", "ptrace_stop_[k]", NULL };
  const char *reason = kp_profile_get_fact (vm->profile, KP_FACT_PAUSED);
  KpMatch wait;

  if (reason == NULL)
    return FALSE;
  wait = kp_case_match (vm, KP_EVENT_WAIT, KP_VCPUS,
                        g_str_has_prefix (reason, KP_PAUSED_BY_SIGNAL) ? stopped : parked);
  /* The fact has no time, so only the waits can place the pause within a range. */
  if (wait.weight_ns == 0 && !kp_selection_has_all_time (vm->selection))
    return FALSE;
  kp_finding_describe (
      finding, wait.weight_ns > 0 ? wait.weight_ns / MAX (vm->vcpus.n_threads, 1) : vm->duration_ns,
      "The VM was paused: %s.", reason);
  if (wait.weight_ns > 0)
    kp_finding_add_evidence (finding, "vcpus_parked_ns", wait.weight_ns);
  kp_finding_add_evidence (finding, "cpu_samples",
                           kp_selection_count_events (vm->selection, KP_EVENT_CPU));
  kp_finding_prove (finding, &wait);
  advise (vm, reason, finding);
  return TRUE;
}
