/* Packets are lost, since whoever should take them off a queue is late. */
#include "src/analysis/findings/rules.h"
#include "src/analysis/processes.h"

#define LEAST_LOSSY_PERCENT 5
#define LEAST_DROPS 100

/* Of a side's time, for that to be why it was late. */
#define LEAST_CAUSE_PERCENT 20
#define LEAST_BUSY_PERCENT 50

/* Of the looks at a ring. */
#define LEAST_FULL_PERCENT 25

#define SHORT_OF_CPU                                                                               \
  "vm-paused", "vm-stalled", "cpu-throttled", "shared-pinning", "vcpu-overcommit", "cpu-contention"

typedef struct {
  const KpNicUse *nic; /* NULL for the sockets. */
  KpDropPlace place;
  KpNetWay way;
  guint64 n_drops;
  guint64 n_offered;
  guint64 lossy_ns;
} Loss;

static void
keep_worse (Loss *worst, Loss loss)
{
  if (loss.n_drops >= LEAST_DROPS && loss.lossy_ns > 0 && loss.n_drops > worst->n_drops)
    *worst = loss;
}

/* A tap also drops all that comes for an interface which the guest hasn't brought up. */
static void
weigh_nic (const KpNicUse *nic, Loss *worst)
{
  if (kp_nic_sum (nic, KP_NET_PACKETS) + nic->counts[KP_NET_GUEST][KP_NET_RING_LOOKS] == 0)
    return;
  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    const guint64 n_offered =
        kp_nic_get (nic, KP_NET_PACKETS + way) + kp_nic_count_all_drops (nic, way);

    keep_worse (worst, (Loss){ nic, KP_DROP_TAP, way, kp_nic_count_drops (nic, KP_DROP_TAP, way),
                               n_offered,
                               MAX (nic->counts[KP_NET_TAP][KP_NET_LOSSY_NS],
                                    nic->counts[KP_NET_QDISC][KP_NET_LOSSY_NS]) });
    keep_worse (worst,
                (Loss){ nic, KP_DROP_GUEST, way, kp_nic_count_drops (nic, KP_DROP_GUEST, way),
                        n_offered, nic->counts[KP_NET_GUEST][KP_NET_LOSSY_NS] });
  }
}

/* Returns: (transfer full) (nullable): a sentence, if @budget lacked CPU time or had none to spare.
 */
static char *
explain_budget (const KpCase *vm, const char *who, const KpBudget *budget, KpFinding *finding)
{
  const guint64 *parts_ns = budget->parts_ns;
  const guint64 no_cpu_ns = parts_ns[KP_PART_RUN_QUEUE] + parts_ns[KP_PART_THROTTLED];
  const guint64 busy_ns =
      parts_ns[KP_PART_GUEST] + parts_ns[KP_PART_KVM] + parts_ns[KP_PART_RUNNING];

  if (vm->findings->harm.stopped_ns >= finding->cost_ns / 2)
    return g_strdup_printf ("The VM stood still for %s.",
                            kp_figure_time (vm->findings->harm.stopped_ns).text);
  if (kp_budget_get_fraction (budget, no_cpu_ns) * 100 >= LEAST_CAUSE_PERCENT &&
      no_cpu_ns > busy_ns / 2)
    return g_strdup_printf ("%s had no host CPU for %s of the time.", who,
                            kp_budget_share (budget, no_cpu_ns).text);
  if (kp_budget_get_fraction (budget, busy_ns) * 100 >= LEAST_BUSY_PERCENT)
    return g_strdup_printf ("%s had work for %s of the time.", who,
                            kp_budget_share (budget, busy_ns).text);
  return NULL;
}

static char *
explain_ring (const KpCase *vm, const Loss *loss, KpFinding *finding)
{
  char *why = explain_budget (vm, "The vCPUs", &vm->vcpus, finding);

  kp_finding_advise (finding, "Give the guest more CPU time for its packets.");
  if (kp_nic_has_fact (loss->nic, "model", "virtio"))
    kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_NET_RING, .nic = loss->nic }, finding);
  kp_finding_follow_causes (
      finding, vm, (const char *[]){ SHORT_OF_CPU, "guest-stuck", "emulated-device", NULL });
  return why != NULL
             ? why
             : g_strdup (
                   "The vCPUs had time to spare, so a single one was late, or the packets came in bursts.");
}

static char *
explain_tap (const KpCase *vm, const Loss *loss, KpFinding *finding)
{
  g_autofree char *tap = kp_remedy_quote (
      kp_nic_get_fact (loss->nic, "tap") != NULL ? kp_nic_get_fact (loss->nic, "tap") : "TAP");
  guint queue;
  const KpBudget mover = kp_case_find_mover (vm, loss->nic, &queue);
  char *why = explain_budget (vm, "The thread that empties it", &mover, finding);

  if (why != NULL) {
    kp_finding_advise (finding, "Give that thread more CPU time, or the interface more queues.");
    kp_finding_follow_causes (finding, vm,
                              (const char *[]){ SHORT_OF_CPU, "net-no-vhost", "net-no-offload",
                                                "net-queue-bound", "emulated-device", NULL });
  }
  kp_finding_advise (
      finding,
      "A longer queue rides out bursts: 'ip link set dev %s txqueuelen 10000' on the host.", tap);
  return why != NULL ? why
         : mover.thread != NULL
             ? g_strdup (
                   "The thread that empties it had time to spare, so the bursts were longer than the queue.")
             : g_strdup ("The time of the thread that empties it wasn't measured.");
}

static char *
explain_process (const KpCase *vm, const char *name, KpFinding *finding)
{
  g_autoptr (GArray) shares = kp_processes_measure (vm->selection, TRUE);

  for (guint i = 0; vm->guest_waits != NULL && i < vm->guest_waits->len; i++) {
    const KpProcessWaits *waits = &g_array_index (vm->guest_waits, KpProcessWaits, i);
    const KpWaitKind kind = kp_process_waits_find_worst (waits);

    if (g_strcmp0 (waits->process.name, name) == 0 &&
        kp_case_reaches (vm, waits->time_ns[kind], LEAST_BUSY_PERCENT)) {
      kp_finding_follow_causes (finding, vm,
                                (const char *[]){ SHORT_OF_CPU, "guest-cpu-throttled", NULL });
      return g_strdup_printf ("Their owner, %s, waited %s for %s.", name,
                              kp_figure_time (waits->time_ns[kind]).text,
                              kp_wait_kind_describe (kind));
    }
  }
  for (guint i = 0; i < shares->len; i++) {
    const KpProcessShare *share = &g_array_index (shares, KpProcessShare, i);

    if (g_strcmp0 (share->process.name, name) == 0 &&
        kp_case_reaches (vm, share->all.weight_ns, LEAST_BUSY_PERCENT))
      return g_strdup_printf ("Their owner, %s, was busy for %s.", name,
                              kp_figure_time (share->all.weight_ns).text);
  }
  return g_strdup_printf (
      vm->guest_waits != NULL
          ? "Their owner, %s, was mostly asleep, and not reading them fast enough."
          : "Their owner is %s.",
      name);
}

static char *
explain_sockets (const KpCase *vm, const KpSocketDrops *drops, KpFinding *finding)
{
  kp_finding_advise (
      finding, KP_FOR_THE_OWNER
      "have the program read sooner. A larger buffer rides out bursts: "
      "raise its SO_RCVBUF and net.core.rmem_max, or for new connections its backlog.");
  if (drops->owners->len == 0)
    return g_strdup ("Their owner wasn't found.");
  return explain_process (vm, ((const KpTallyTotal *) drops->owners->pdata[0])->key.label, finding);
}

/* With no room in the ring, the host leaves packets in the tap, and they are dropped there. */
static gboolean
is_ring_full (const KpNicUse *nic)
{
  const guint64 *counts = nic->counts[KP_NET_GUEST];

  return counts[KP_NET_RING_FULL] > 0 &&
         counts[KP_NET_RING_FULL] * 100 >= counts[KP_NET_RING_LOOKS] * LEAST_FULL_PERCENT;
}

/* Returns: (transfer full): where and why. */
static char *
explain (const KpCase *vm, const Loss *loss, const KpSocketDrops *sockets, KpFinding *finding)
{
  g_autofree char *why = NULL;
  const char *place;

  if (loss->nic == NULL) {
    place = "at full sockets";
    why = explain_sockets (vm, sockets, finding);
  } else if (loss->way == KP_TX) {
    place = loss->place == KP_DROP_TAP ? "at the tap" : "in the guest's ring";
    why = g_strdup ("The host refused them, or its end of the interface was down.");
    kp_finding_advise (finding,
                       "Check the tap's state with 'ip -s link' and 'tc -s qdisc' on the host.");
  } else if (loss->place == KP_DROP_GUEST || is_ring_full (loss->nic)) {
    place = loss->place == KP_DROP_GUEST ? "in the guest's ring or its backlog"
                                         : "in the tap's queue, as the guest's ring was full";
    why = explain_ring (vm, loss, finding);
  } else {
    place = "in the tap's queue";
    why = explain_tap (vm, loss, finding);
  }
  return g_strdup_printf ("%s. %s", place, why);
}

gboolean
kp_rule_net_drops (KpCase *vm, KpFinding *finding)
{
  g_auto (KpSocketDrops) sockets = kp_socket_drops_measure (vm->selection);
  g_autofree char *explanation = NULL;
  Loss loss = { NULL };

  for (guint i = 0; i < vm->nics->len; i++)
    weigh_nic (&g_array_index (vm->nics, KpNicUse, i), &loss);
  /* What the guest sends to itself is not the network's loss. */
  if (sockets.n_drops <= sockets.n_received)
    keep_worse (&loss, (Loss){ .n_drops = sockets.n_drops, sockets.n_received, sockets.lossy_ns });
  if (loss.n_drops == 0 || !kp_case_reaches (vm, loss.lossy_ns, LEAST_LOSSY_PERCENT))
    return FALSE;

  finding->cost_ns = finding->rank_ns = loss.lossy_ns;
  explanation = explain (vm, &loss, &sockets, finding);
  finding->summary = g_strdup_printf (
      "%s packets %s the guest%s%s, %s of all, were dropped %s",
      kp_figure_count (loss.n_drops).text, loss.way == KP_RX ? "for" : "from",
      loss.nic != NULL ? " on interface " : "", loss.nic != NULL ? loss.nic->name : "",
      kp_figure_share (loss.n_drops, loss.n_offered).text, explanation);
  kp_finding_add_evidence (finding, "drops", loss.n_drops);
  kp_finding_add_evidence (finding, "packets", loss.n_offered);
  kp_finding_add_evidence (finding, "lossy_ns", loss.lossy_ns);
  finding->trade_off =
      "A longer queue adds delay, and doesn't help a reader that is always too slow.";
  return TRUE;
}
