/* The VM is paused, or stopped by a signal, as the recording ends. */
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
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_RESUME_AFTER_ERROR }, finding);
  } else if (g_str_has_prefix (reason, KP_PAUSED_BY_USER)) {
    kp_finding_advise (finding, "Resume it.");
    finding->trade_off = "Whoever suspended it may need it still, as for a backup.";
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_RESUME }, finding);
  } else {
    kp_finding_advise (finding, "Let that end, or undo it.");
    /* The reason itself says how to continue a stopped process, which no manager can. */
    if (!g_str_has_prefix (reason, KP_PAUSED_BY_SIGNAL))
      kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_END_PAUSE }, finding);
    finding->trade_off = "Cutting a migration, a save or a snapshot short loses its work.";
  }
}

static gboolean
is_last_stop (const KpCase *vm, const KpStall *stall, gconstpointer unused)
{
  return stall->kind == KP_STALL_VM && !stall->has_ended;
}

/* The fact has no time. Earlier releases kept it after a resume, which only a stall then shows. */
static gboolean
has_resumed (const KpCase *vm)
{
  const GArray *stalls = vm->findings->stalls;
  gboolean had_first_stop = FALSE;

  for (guint i = 0; i < stalls->len; i++) {
    const KpStall *stall = &g_array_index (stalls, KpStall, i);

    if (is_last_stop (vm, stall, NULL))
      return kp_profile_get_fact (vm->profile, KP_FACT_RESUMED) != NULL ||
             kp_selection_get_range (vm->selection).to_ns <
                 kp_profile_get_duration_ns (vm->profile);
    had_first_stop |= stall->kind == KP_STALL_VM && stall->span.from_ns < KP_NS_PER_S / 10;
  }
  return had_first_stop || kp_profile_get_fact (vm->profile, KP_FACT_RESUMED) != NULL;
}

gboolean
kp_rule_vm_paused (KpCase *vm, KpFinding *finding)
{
  const char *reason = kp_profile_get_fact (vm->profile, KP_FACT_PAUSED);
  const KpHarm *harm = &vm->findings->harm;
  const gboolean is_timed = harm->has_stop_stack;
  KpStallSum stalls;

  if (reason == NULL || has_resumed (vm) ||
      (!is_timed && !kp_selection_has_all_time (vm->selection)))
    return FALSE;
  stalls = kp_case_explain_stalls_if (vm, is_last_stop, NULL);
  kp_finding_describe (finding,
                       !is_timed          ? vm->duration_ns
                       : stalls.count > 0 ? stalls.time_ns
                                          : harm->stopped_ns,
                       "The VM was paused: %s.", reason);
  if (is_timed) {
    kp_finding_add_evidence (finding, "vcpus_parked_ns", harm->stopped_ns * harm->vcpus.n_threads);
    kp_finding_prove (finding, kp_case_match_stops (vm));
  }
  kp_finding_add_evidence (finding, "cpu_samples",
                           kp_selection_count_events (vm->selection, KP_EVENT_CPU));
  advise (vm, reason, finding);
  return TRUE;
}
