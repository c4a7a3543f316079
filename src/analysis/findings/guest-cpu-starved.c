/* The guest has more tasks that could run than vCPUs to run them. */
#include "src/analysis/findings/rules.h"

/* On average: about one task for every two vCPUs, and one at least. */
#define LEAST_TASKS_PER_CPU 0.45
#define LEAST_TASKS 0.9

gboolean
kp_rule_guest_cpu_starved (KpCase *vm, KpFinding *finding)
{
  const KpProcessWaits *waiter =
      kp_case_sees_tasks (vm) ? kp_case_find_waiter (vm, KP_WAIT_CPU) : NULL;
  const guint64 n_cpus = kp_guest_counters_get (&vm->guest, KP_COUNTER_CPUS);
  guint64 waited_ns;
  double n_waiting, n_idle;

  if (waiter == NULL || n_cpus == 0 || kp_case_is_locked_up (vm))
    return FALSE;
  waited_ns = kp_guest_waits_sum (vm->guest_waits).imposed_ns[KP_WAIT_CPU];
  n_waiting = kp_case_count_tasks (vm, waited_ns);

  /* A task also queues while an idle vCPU wakes up for it, which more vCPUs wouldn't mend. */
  n_idle = (double) (vm->vcpus.parts_ns[KP_PART_IDLE] + vm->vcpus.parts_ns[KP_PART_POLLING]) /
           (double) MAX (vm->duration_ns, 1);
  if (n_waiting - n_idle < MAX (LEAST_TASKS, LEAST_TASKS_PER_CPU * (double) n_cpus))
    return FALSE;

  kp_finding_describe (
      finding,
      kp_figure_round ((double) vm->sampled_ns * n_waiting / (n_waiting + (double) n_cpus)),
      "In the guest, %.1f tasks on average were queued for its %s, and %s of that was %s's.",
      n_waiting, n_cpus > 1 ? "vCPUs" : "vCPU",
      kp_figure_share (waiter->imposed_ns[KP_WAIT_CPU], waited_ns).text, waiter->process.name);
  kp_finding_add_evidence (finding, "waited_ns", waited_ns);
  kp_finding_add_evidence (finding, "vcpus", n_cpus);
  if (kp_guest_counters_have (&vm->guest, KP_COUNTER_CPU_SOME))
    kp_finding_add_evidence (finding, "pressure_ns",
                             kp_guest_counters_get (&vm->guest, KP_COUNTER_CPU_SOME));
  kp_finding_prove (finding, kp_case_match_guest_waits (vm, KP_WAIT_CPU, NULL));
  kp_remedy_propose_in (vm,
                        KP_FOR_THE_OWNER
                        "run fewer tasks at once, and let them use all vCPUs; or ask "
                        "for more. The host can raise {}.",
                        (KpVmChange){ KP_CHANGE_VCPUS }, finding);
  finding->trade_off = "More vCPUs need host CPUs.";
  kp_finding_follow_causes (finding, vm, NULL);
  return TRUE;
}
