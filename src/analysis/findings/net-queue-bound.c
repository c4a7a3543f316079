/* One queue's vhost thread has no time to spare, though the guest has. */
#include "src/analysis/findings/rules.h"

#define LEAST_RUNNING_PERCENT 60
#define LEAST_WANTED_PERCENT 85
#define LEAST_SPARE_PERCENT 50 /* Of one vCPU. */

static guint
count_vcpus (const KpCase *vm)
{
  return kp_figure_round ((double) vm->vcpus.wall_ns / (double) MAX (vm->duration_ns, 1));
}

static gboolean
is_of_thread (const KpCase *vm, const KpStackTotal *total, gconstpointer thread)
{
  return total->thread == thread;
}

static void
advise (const KpCase *vm, const KpNicUse *nic, KpFinding *finding)
{
  const char *used = kp_nic_get_fact (nic, KP_NIC_GUEST_QUEUES);
  g_autofree char *n_vcpus = g_strdup_printf ("%u", count_vcpus (vm));

  if (nic->n_queues < count_vcpus (vm))
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_NET_QUEUES, .nic = nic, .value = n_vcpus },
                       finding);
  else if (used != NULL && g_ascii_strtoull (used, NULL, 10) < count_vcpus (vm))
    kp_finding_advise (finding,
                       KP_FOR_THE_OWNER "use all its queues, with 'ethtool -L DEVICE combined %s'.",
                       n_vcpus);
  kp_finding_advise (finding, "A connection keeps to one queue, so spread the load over several "
                              "connections. '--view net' shows what the thread's time went to.");
  finding->trade_off = "Each queue has a thread of its own, which can take a host CPU.";
}

gboolean
kp_rule_net_queue_bound (KpCase *vm, KpFinding *finding)
{
  const guint64 spare_ns = vm->vcpus.parts_ns[KP_PART_IDLE] + vm->vcpus.parts_ns[KP_PART_POLLING];

  if (count_vcpus (vm) < 2 || !kp_case_reaches (vm, spare_ns, LEAST_SPARE_PERCENT))
    return FALSE;
  for (guint i = 0; i < vm->nics->len; i++) {
    const KpNicUse *nic = &g_array_index (vm->nics, KpNicUse, i);
    guint queue = 0;
    const KpBudget mover = kp_case_find_mover (vm, nic, &queue);
    const guint64 running_ns = mover.parts_ns[KP_PART_RUNNING];

    if (kp_nic_runs_on_main_loop (nic) ||
        !kp_case_reaches (vm, running_ns, LEAST_RUNNING_PERCENT) ||
        !kp_case_reaches (vm, running_ns + mover.parts_ns[KP_PART_RUN_QUEUE], LEAST_WANTED_PERCENT))
      continue;
    kp_finding_describe (
        finding, running_ns,
        "The thread of interface %s's queue %u (of %u) was %s busy, while the vCPUs were %s idle.",
        nic->name, queue + 1, nic->n_queues, kp_budget_share (&mover, running_ns).text,
        kp_case_share_vcpu_time (vm, spare_ns).text);
    kp_finding_add_evidence (finding, "thread_busy_ns", running_ns);
    kp_finding_add_evidence (finding, "vcpu_idle_ns", spare_ns);
    kp_finding_add_traffic (finding, nic);
    kp_finding_prove (finding, kp_case_match_if (vm, KP_EVENT_NET, is_of_thread, mover.thread));
    kp_finding_follow_causes (finding, vm, (const char *[]){ "net-no-offload", NULL });
    advise (vm, nic, finding);
    return TRUE;
  }
  return FALSE;
}
