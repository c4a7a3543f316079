#include "src/analysis/metrics.h"

#include "src/analysis/disk-work.h"
#include "src/analysis/exits.h"
#include "src/analysis/hotspots.h"
#include "src/analysis/net.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

typedef struct {
  const KpSelection *selection;
  double seconds;
  double scale;
  GHashTable *metrics;
} Survey;

static guint
hash_metric (gconstpointer metric)
{
  return g_str_hash (((const KpMetric *) metric)->label) ^
         g_str_hash (((const KpMetric *) metric)->measure);
}

static gboolean
is_same_metric (gconstpointer left, gconstpointer right)
{
  const KpMetric *a = left, *b = right;

  return a->topic == b->topic && g_str_equal (a->label, b->label) &&
         g_str_equal (a->measure, b->measure);
}

static void
free_metric (gpointer metric)
{
  g_free (((KpMetric *) metric)->label);
  g_free (metric);
}

/* Namesakes add up, as two static functions of one name do. */
static void
add (Survey *self, const char *label, KpMetric metric)
{
  KpMetric *known;

  metric.label = g_strdup (label);
  known = g_hash_table_lookup (self->metrics, &metric);
  if (known == NULL) {
    g_hash_table_add (self->metrics, g_memdup2 (&metric, sizeof metric));
    return;
  }
  known->value += metric.value;
  g_free (metric.label);
}

static void
add_rate (Survey *self, KpTopic topic, const char *label, guint64 count, gboolean is_total)
{
  add (self, label,
       (KpMetric){ topic, NULL, KP_MEASURE_RATE, KP_UNIT_PER_S, (double) count / self->seconds,
                   1 / self->seconds, is_total, count });
}

static void
add_lost_time (Survey *self, KpTopic topic, const char *label, const char *measure, guint64 time_ns)
{
  add (self, label,
       (KpMetric){ topic, NULL, measure, KP_UNIT_NS_PER_S, (double) time_ns / self->seconds,
                   .loss_factor = 1 });
}

/* An operation's latencies are parts of its disk's, so only the disk's count as losses. */
static void
add_latency (Survey *self, const char *label, const char *measure, guint64 time_ns, guint64 count,
             gboolean is_total)
{
  const gboolean is_loss =
      g_str_equal (measure, KP_MEASURE_LATENCY) || g_str_equal (measure, KP_MEASURE_CPU);

  if (count > 0)
    add (self, label,
         (KpMetric){ KP_TOPIC_DISKS, NULL, measure, KP_UNIT_NS, (double) time_ns / (double) count,
                     .is_total = is_total, count, is_loss ? (double) count / self->seconds : 0 });
}

/* Returns: (transfer full): a name that is the same in another run of the VM. */
static char *
name_threads (const KpThread *thread, const char *main_name)
{
  if (thread->role == KP_ROLE_VHOST)
    return g_strdup ("vhost");
  /* The threads that QEMU leaves unnamed have the main thread's name. */
  if (thread->role != KP_ROLE_MAIN && g_strcmp0 (thread->name, main_name) == 0)
    return g_strdup_printf ("%s (%s)", thread->name, kp_role_name (thread->role));
  return g_strdup (thread->name);
}

/* A worker is there to block, and that time is in its disk's figures. */
static gboolean
is_lost (KpBudgetPart part, KpRole role)
{
  return part == KP_PART_RUN_QUEUE || part == KP_PART_THROTTLED ||
         (part == KP_PART_BLOCKED && role != KP_ROLE_WORKER);
}

static void
add_budget (gpointer label, gpointer value, gpointer data)
{
  const KpBudget *budget = value;
  Survey *survey = data;
  const double mean_threads = (double) budget->wall_ns / KP_NS_PER_S / survey->seconds;

  /* Idle time is the rest. */
  for (KpBudgetPart part = 0; part < KP_N_PARTS; part++)
    if (part != KP_PART_IDLE)
      add (survey, label,
           (KpMetric){ KP_TOPIC_BUDGET, NULL,
                       part == KP_PART_POLLING && budget->thread->role != KP_ROLE_VCPU
                           ? "polling"
                           : kp_budget_part_id (part),
                       KP_UNIT_NS_PER_S,
                       kp_budget_get_fraction (budget, kp_budget_get_shown_ns (budget, part)) *
                           KP_NS_PER_S,
                       .loss_factor = is_lost (part, budget->thread->role) ? mean_threads : 0 });
}

static void
survey_budgets (Survey *self)
{
  g_autoptr (GArray) budgets = kp_budgets_measure (self->selection, TRUE);
  g_autoptr (GHashTable) by_label = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  const char *main_name = NULL;

  for (guint i = 0; i < budgets->len; i++)
    if (g_array_index (budgets, KpBudget, i).thread->role == KP_ROLE_MAIN)
      main_name = g_array_index (budgets, KpBudget, i).thread->name;
  for (guint i = 0; i < budgets->len; i++) {
    KpBudget *budget = &g_array_index (budgets, KpBudget, i);
    g_autofree char *label = name_threads (budget->thread, main_name);

    if (g_hash_table_contains (by_label, label))
      kp_budget_merge (g_hash_table_lookup (by_label, label), budget);
    else
      g_hash_table_insert (by_label, g_steal_pointer (&label), budget);
  }
  g_hash_table_foreach (by_label, add_budget, self);
}

static void
survey_exits (Survey *self)
{
  g_autoptr (GPtrArray) exits = kp_exits_measure (self->selection);

  for (guint i = 0; exits != NULL && i < exits->len; i++) {
    const KpExitReason *reason = g_ptr_array_index (exits, i);

    add_rate (self, KP_TOPIC_EXITS, reason->reason, reason->latency.count, FALSE);
    add_lost_time (self, KP_TOPIC_EXITS, reason->reason, KP_MEASURE_TIME, reason->latency.sum);
  }
}

static void
survey_traffic (Survey *self, const KpDiskUse *disk, KpDiskOp op)
{
  const gboolean is_total = kp_disks_have_only_qemu_totals (disk->profile);
  const KpDiskTraffic *traffic = &disk->ops[op];
  g_autofree char *label = g_strdup_printf ("%s %s", disk->name, kp_disk_op_name (op));

  if (disk->has_host_side)
    add_rate (self, KP_TOPIC_DISKS, label, traffic->latency.count, FALSE);
  else
    add_rate (self, KP_TOPIC_DISKS, label, kp_disk_get_asked (disk, 1u << op).count,
              is_total && !disk->has_guest_side);
  add_latency (self, label, "guest-latency", traffic->guest_latency.sum,
               traffic->guest_latency.count, FALSE);
  add_latency (self, label, "host-latency", traffic->latency.sum, traffic->latency.count, FALSE);
  add_latency (self, label, "qemu-latency", traffic->qemu.time_ns, traffic->qemu.count, is_total);
}

static void
survey_disk (Survey *self, const KpDiskUse *disk, const KpDiskTime *time)
{
  const gboolean is_total = !disk->has_guest_side && disk->has_qemu_side &&
                            kp_disks_have_only_qemu_totals (disk->profile);
  const KpLoad asked = kp_disk_get_asked (disk, KP_ALL_OPS);
  const double bytes_per_s = (double) asked.bytes / self->seconds;

  add_rate (self, KP_TOPIC_DISKS, disk->name, asked.count, is_total);
  add (self, disk->name,
       (KpMetric){ KP_TOPIC_DISKS, NULL, KP_MEASURE_THROUGHPUT, KP_UNIT_BYTES_PER_S, bytes_per_s,
                   bytes_per_s / (double) MAX (asked.count, 1), is_total, asked.count });
  add_latency (self, disk->name, KP_MEASURE_LATENCY, asked.time_ns, asked.count, is_total);
  add_latency (self, disk->name, KP_MEASURE_CPU, time->cpu_ns, time->has_cpu ? asked.count : 0,
               is_total);
  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    survey_traffic (self, disk, op);
}

/* One run's time in the guest must not be set against another's on the host. */
static GArray *
measure_comparable_disks (const KpSelection *selection, const GArray *rivals)
{
  GArray *disks = kp_disks_measure (selection);

  for (guint i = 0; i < disks->len; i++) {
    KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);
    const KpDiskSide side =
        kp_disk_find_common_side (disk, kp_disks_find_named (rivals, disk->name));

    disk->has_guest_side &= side != KP_SIDE_QEMU && side != KP_SIDE_HOST;
    disk->has_qemu_side &= side != KP_SIDE_HOST;
  }
  return disks;
}

static void
survey_disks (Survey *self, const GArray *rivals)
{
  g_autoptr (GArray) disks = measure_comparable_disks (self->selection, rivals);
  g_autoptr (GArray) times = kp_disk_times_measure (self->selection, disks);

  for (guint i = 0; i < disks->len; i++)
    if (kp_selection_has_disk (self->selection, i))
      survey_disk (self, &g_array_index (disks, KpDiskUse, i),
                   &g_array_index (times, KpDiskTime, i));
}

static void
add_nic_rate (Survey *self, const KpNicUse *nic, const char *measure, KpUnit unit, guint64 count)
{
  add (self, nic->name,
       (KpMetric){ KP_TOPIC_NICS, NULL, measure, unit, (double) count / self->seconds,
                   unit == KP_UNIT_PER_S ? 1 / self->seconds : 0 });
}

static void
survey_nics (Survey *self)
{
  g_autoptr (GArray) nics = kp_nics_measure (self->selection);

  for (guint i = 0; i < nics->len * KP_N_WAYS; i++) {
    const KpNicUse *nic = &g_array_index (nics, KpNicUse, i / KP_N_WAYS);
    const KpNetWay way = i % KP_N_WAYS;

    add_nic_rate (self, nic, kp_net_counter_ids[KP_NET_PACKETS + way], KP_UNIT_PER_S,
                  kp_nic_get (nic, KP_NET_PACKETS + way));
    add_nic_rate (self, nic, kp_net_counter_ids[KP_NET_BYTES + way], KP_UNIT_BYTES_PER_S,
                  kp_nic_get (nic, KP_NET_BYTES + way));
    add_nic_rate (self, nic, kp_net_counter_ids[KP_NET_DROPS + way], KP_UNIT_PER_S,
                  kp_nic_count_all_drops (nic, way));
  }
}

/* Counts of other events than time are compared as shares of all. */
double
kp_metrics_get_divisor (const KpSelection *selection, KpEventKind view, double scale)
{
  if (kp_profile_weighs_time (kp_selection_get_profile (selection)))
    return (double) MAX (kp_selection_get_measured_ns (selection), 1) / KP_NS_PER_S / scale;
  return (double) MAX (kp_hotspots_sum_busy_ns (selection, view), 1) / KP_NS_PER_S;
}

static void
survey_functions (Survey *self, KpEventKind view)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (self->selection, view);
  const double seconds = kp_metrics_get_divisor (self->selection, view, self->scale);

  for (guint i = 0; i < shares->len; i++) {
    const KpFunctionShare *share = &g_array_index (shares, KpFunctionShare, i);
    /* Every wait ends in the scheduler, so only the callers tell anything. */
    const KpAmount *amount = kp_event_kind_is_tick (view) ? &share->self : &share->total;
    const double value = (double) amount->weight_ns / seconds;

    if (amount->weight_ns > 0)
      add (self, share->function->label,
           (KpMetric){ KP_TOPIC_FUNCTIONS, NULL, kp_event_kind_is_tick (view) ? "self" : "total",
                       KP_UNIT_NS_PER_S, value, value / (double) MAX (amount->count, 1) });
  }
}

gboolean
kp_metrics_cover (const KpSelection *selection, KpTopic topic, KpEventKind view)
{
  static const char *const view_facts[KP_N_EVENT_KINDS] = { NULL,          KP_FACT_WAITS,
                                                            KP_FACT_IO,    KP_FACT_GUEST_WAITS,
                                                            KP_FACT_WAITS, KP_FACT_NET };
  const char *const facts[KP_N_TOPICS] = { KP_FACT_WAITS, KP_FACT_EXITS, KP_FACT_IO, KP_FACT_NET,
                                           view_facts[view] };

  if (kp_selection_get_process (selection) != NULL &&
      (topic == KP_TOPIC_BUDGET || topic == KP_TOPIC_EXITS || topic == KP_TOPIC_NICS))
    return FALSE;
  return facts[topic] == NULL ||
         kp_profile_get_fact (kp_selection_get_profile (selection), facts[topic]) != NULL;
}

GHashTable *
kp_metrics_measure (const KpSelection *selection, KpEventKind view, double scale,
                    const GArray *rivals)
{
  Survey survey = { selection,
                    (double) MAX (kp_selection_get_measured_ns (selection), 1) / KP_NS_PER_S, scale,
                    g_hash_table_new_full (hash_metric, is_same_metric, free_metric, NULL) };

  survey_budgets (&survey);
  survey_exits (&survey);
  survey_disks (&survey, rivals);
  survey_nics (&survey);
  survey_functions (&survey, view);
  return survey.metrics;
}
