#include "src/analysis/findings/net-case.h"

#include "src/analysis/findings/finding.h"
#include "src/profile/facts.h"

gboolean
kp_nic_has_fact (const KpNicUse *self, const char *key, const char *value)
{
  return g_strcmp0 (kp_nic_get_fact (self, key), value) == 0;
}

gboolean
kp_nic_runs_on_main_loop (const KpNicUse *self)
{
  return kp_nic_has_fact (self, "backend", KP_NIC_BY_QEMU) ||
         kp_nic_has_fact (self, "backend", KP_NIC_BY_USER);
}

/* Returns: the queue that @thread serves, or KP_MAX_NIC_QUEUES. */
static guint
find_queue (const KpNicUse *nic, const KpThread *thread)
{
  if (kp_nic_runs_on_main_loop (nic))
    return thread->role == KP_ROLE_MAIN ? 0 : KP_MAX_NIC_QUEUES;
  for (guint queue = 0; queue < nic->n_queues; queue++)
    if (thread->role == KP_ROLE_VHOST && nic->tids[queue] == thread->tid)
      return queue;
  return KP_MAX_NIC_QUEUES;
}

static gboolean
is_of_nic (const KpCase *vm, const KpStackTotal *total, gconstpointer nic)
{
  return find_queue (nic, total->thread) < KP_MAX_NIC_QUEUES;
}

KpMatch
kp_case_match_nic (const KpCase *self, const KpNicUse *nic)
{
  for (guint i = 0; i < self->nics->len && kp_nic_runs_on_main_loop (nic); i++) {
    const KpNicUse *other = &g_array_index (self->nics, KpNicUse, i);

    if (kp_nic_runs_on_main_loop (other) &&
        kp_nic_sum (other, KP_NET_PACKETS) > kp_nic_sum (nic, KP_NET_PACKETS))
      return (KpMatch){ KP_EVENT_NET };
  }
  return kp_case_match_if (self, KP_EVENT_NET, is_of_nic, nic);
}

static guint64
get_wanted_ns (const KpBudget *budget)
{
  return kp_excess (budget->wall_ns, budget->parts_ns[KP_PART_IDLE]);
}

KpBudget
kp_case_find_mover (const KpCase *self, const KpNicUse *nic, guint *queue)
{
  g_autoptr (GArray) budgets = kp_budgets_measure (self->selection, FALSE);
  KpBudget busiest = { NULL };

  for (guint i = 0; i < budgets->len; i++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, i);

    if (find_queue (nic, budget->thread) < KP_MAX_NIC_QUEUES &&
        get_wanted_ns (budget) >= get_wanted_ns (&busiest)) {
      busiest = *budget;
      *queue = find_queue (nic, budget->thread);
    }
  }
  return busiest;
}

void
kp_finding_add_traffic (KpFinding *self, const KpNicUse *nic)
{
  if (nic->side == KP_N_NET_SIDES)
    return;
  kp_finding_add_evidence (self, "packets", kp_nic_sum (nic, KP_NET_PACKETS));
  kp_finding_add_evidence (self, "traffic_bytes", kp_nic_sum (nic, KP_NET_BYTES));
}
