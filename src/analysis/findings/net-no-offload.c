/* A stream crosses a tap in pieces of one MTU, each with its own checksum, where offloads would let
 * it cross in pieces of 64 KiB. */
#include "src/analysis/findings/rules.h"

/* Smaller packets are messages, which no offload would join. Larger ones have been joined. */
#define LEAST_SEGMENT_SIZE 1000
#define MOST_SEGMENT_SIZE 9100

static gboolean
lacks (const KpNicUse *nic, const char *feature)
{
  const char *list = kp_nic_get_fact (nic, KP_NIC_GUEST_LACKS);
  g_auto (GStrv) features = g_strsplit (list != NULL ? list : "", " ", -1);

  return g_strv_contains ((const char *const *) features, feature);
}

/* The guest's own state is the last word, where it is known. */
static gboolean
is_off (const KpNicUse *nic, KpNetWay way)
{
  const char *settings = kp_nic_get_fact (nic, "offloads-off");

  if (kp_nic_has_side (nic, KP_NET_GUEST))
    return way == KP_RX ? lacks (nic, "rx-gro-hw") : lacks (nic, "tso") || lacks (nic, "tx");
  return settings != NULL && (way == KP_RX) == g_str_has_prefix (settings, "guest");
}

static KpNetWay
find_heavier_way (const KpNicUse *nic)
{
  return kp_nic_get (nic, KP_NET_BYTES + KP_RX) > kp_nic_get (nic, KP_NET_BYTES + KP_TX) ? KP_RX
                                                                                         : KP_TX;
}

static void
advise (const KpCase *vm, const KpNicUse *nic, KpNetWay way, KpFinding *finding)
{
  const char *settings = kp_nic_get_fact (nic, "offloads-off");

  if (settings != NULL)
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_NET_OFFLOADS, .nic = nic, .value = settings },
                       finding);
  else
    kp_finding_advise (finding, KP_FOR_THE_OWNER "turn them on with 'ethtool -K DEVICE %s'.",
                       way == KP_RX ? "rx-gro-hw on" : "tx on sg on tso on");
  finding->trade_off = "Offloads are sometimes turned off for a router or a firewall in the guest "
                       "that mishandles them.";
}

gboolean
kp_rule_net_no_offload (KpCase *vm, KpFinding *finding)
{
  static const char *const datagrams[] = { "udp_*_[g]", "udpv6_*_[g]", "udp_*_[k]", NULL };
  static const char *const chores[] = { "skb_segment_[g]", "skb_checksum_help_[g]",
                                        "csum_partial*_[g]", NULL };

  for (guint i = 0; i < vm->nics->len; i++) {
    const KpNicUse *nic = &g_array_index (vm->nics, KpNicUse, i);
    const KpNetWay way = find_heavier_way (nic);
    const guint64 size =
        kp_nic_get (nic, KP_NET_BYTES + way) / MAX (kp_nic_get (nic, KP_NET_PACKETS + way), 1);
    guint64 guest_ns;
    KpMatch work;

    if (kp_nic_get_fact (nic, "tap") == NULL || !kp_nic_has_fact (nic, "model", "virtio") ||
        !is_off (nic, way) || size < LEAST_SEGMENT_SIZE || size > MOST_SEGMENT_SIZE)
      continue;
    work = kp_case_match_nic (vm, nic);
    guest_ns = kp_case_match (vm, KP_EVENT_CPU, KP_VCPUS, chores).weight_ns;
    if (!kp_case_reaches (vm, work.weight_ns + guest_ns, KP_LEAST_NET_PERCENT) ||
        kp_case_narrow_match (vm, work, datagrams).weight_ns > work.weight_ns / 2)
      continue;
    kp_finding_describe (
        finding, work.weight_ns + guest_ns,
        "Interface %s has offloads off, so the guest %s streams in packets of %s. Moving those took %s of host CPU time, and splitting and checksumming them %s in the guest.",
        nic->name, way == KP_RX ? "receives" : "sends", kp_figure_bytes (size).text,
        kp_figure_time (work.weight_ns).text, kp_figure_time (guest_ns).text);
    kp_finding_add_evidence (finding, "networking_ns", work.weight_ns);
    kp_finding_add_evidence (finding, "guest_segmenting_ns", guest_ns);
    kp_finding_add_evidence (finding, "packet_bytes", size);
    kp_finding_add_traffic (finding, nic);
    kp_finding_prove_by_work (finding, work, work.weight_ns);
    advise (vm, nic, way, finding);
    return TRUE;
  }
  return FALSE;
}
