/* A bandwidth limit on an interface's tap holds packets back, or drops them. */
#include "src/analysis/findings/rules.h"

static guint64
get_limited_ns (const KpNicUse *nic, KpNetWay way)
{
  return nic->counts[KP_NET_QDISC][KP_NET_LIMITED_NS + way];
}

gboolean
kp_rule_net_throttled (KpCase *vm, KpFinding *finding)
{
  KpVmChange change = { KP_CHANGE_NET_LIMIT };
  guint64 limited_ns = 0, n_drops;

  for (guint i = 0; i < vm->nics->len * KP_N_WAYS; i++) {
    const KpNicUse *nic = &g_array_index (vm->nics, KpNicUse, i / KP_N_WAYS);

    if (get_limited_ns (nic, i % KP_N_WAYS) > limited_ns) {
      change.nic = nic;
      change.way = i % KP_N_WAYS;
      limited_ns = get_limited_ns (nic, change.way);
    }
  }
  if (change.nic == NULL || !kp_case_reaches (vm, limited_ns, KP_LEAST_NET_PERCENT))
    return FALSE;
  n_drops = kp_nic_count_drops (change.nic, KP_DROP_LIMIT, change.way);
  kp_finding_describe (
      finding, limited_ns,
      "Interface %s was at its bandwidth limit %s the guest for %s of the time. The guest %s %s/s, and the limit dropped %s packets.",
      change.nic->name, change.way == KP_RX ? "to" : "from",
      kp_figure_share (MIN (limited_ns, vm->duration_ns), vm->duration_ns).text,
      change.way == KP_RX ? "received" : "sent",
      kp_figure_bytes (
          kp_nic_get_rate (change.nic, kp_nic_get (change.nic, KP_NET_BYTES + change.way)))
          .text,
      kp_figure_count (n_drops).text);
  kp_finding_add_evidence (finding, "limited_ns", limited_ns);
  kp_finding_add_evidence (finding, "drops", n_drops);
  kp_finding_add_traffic (finding, change.nic);
  change.value = change.way == KP_RX ? "inbound" : "outbound";
  kp_remedy_propose (vm, change, finding);
  finding->trade_off = "The limit may be there to protect other VMs on the same link.";
  return TRUE;
}
