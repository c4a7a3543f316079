#include "src/analysis/ranking.h"

#include <math.h>

#include "src/profile/tallies.h"

static const struct {
  const char *measure;
  const char *words;
} phrases[] = {
  { KP_BUDGET_RUN_QUEUE, "waiting for a host CPU" },
  { KP_BUDGET_THROTTLED, "held back by a CPU quota" },
  { KP_BUDGET_BLOCKED, "blocked" },
  { KP_MEASURE_TIME, "time to handle them" },
  { KP_MEASURE_LATENCY, "time for each request" },
  { KP_MEASURE_CPU, "host CPU for each request" },
};

static char *
make_title (const KpMetric *metric)
{
  const char *words = metric->measure;

  for (gsize i = 0; i < G_N_ELEMENTS (phrases); i++)
    if (g_str_equal (metric->measure, phrases[i].measure))
      words = phrases[i].words;
  return g_strdup_printf ("%s%s%s: %s", metric->topic == KP_TOPIC_DISKS ? "Disk " : "",
                          metric->label, metric->topic == KP_TOPIC_EXITS ? " exits" : "", words);
}

/* Returns: NAN, which fmin() ignores, if @side lacks the metric. */
static double
get_loss_factor (const KpDiffSide *side, const KpMetric *name)
{
  const KpMetric *metric = g_hash_table_lookup (side->metrics, name);

  return metric != NULL ? metric->loss_factor : NAN;
}

static void
add_change (GArray *ranking, const KpDiff *diff, const KpChange *change)
{
  const double factor = fmin (get_loss_factor (&diff->before, change->metric),
                              get_loss_factor (&diff->after, change->metric));

  if (factor > 0)
    g_array_append_vals (ranking,
                         &(KpImpact){ make_title (change->metric), change->metric->unit,
                                      change->before, change->after,
                                      change->metric->topic == KP_TOPIC_BUDGET,
                                      (change->after - change->before) * factor },
                         1);
}

static double
get_cost_per_second (const KpDiffSide *side, const char *id)
{
  const KpFinding *finding = kp_findings_find (side->findings, id);

  return finding != NULL ? (double) finding->cost_ns * KP_NS_PER_S /
                               (double) kp_selection_get_measured_ns (side->selection)
                         : 0;
}

/* A request that never ends has no latency, and the host sees nothing of the guest's own troubles.
 * So these findings stand for their losses when they come or go. */
static void
add_finding (GArray *ranking, const KpDiff *diff, const KpFindingChange *change)
{
  static const char *const unseen[] = { "disk-hung",
                                        "guest-stuck",
                                        "guest-swapping",
                                        "guest-cpu-throttled",
                                        "guest-cpu-starved",
                                        "guest-lock-contention",
                                        NULL };
  const char *id = change->latest->id;
  const double before = get_cost_per_second (&diff->before, id);
  const double after = get_cost_per_second (&diff->after, id);

  if (g_strv_contains (unseen, id) && change->fate != KP_FINDING_STAYED && before != after)
    g_array_append_vals (ranking,
                         &(KpImpact){ g_strdup_printf ("Finding %s: time lost", id),
                                      KP_UNIT_NS_PER_S, before, after, TRUE, after - before },
                         1);
}

static int
compare_impacts (gconstpointer left, gconstpointer right)
{
  const KpImpact *a = left, *b = right;

  if (fabs (a->loss_ns) != fabs (b->loss_ns))
    return fabs (a->loss_ns) > fabs (b->loss_ns) ? -1 : 1;
  return strcmp (a->title, b->title);
}

static void
clear_impact (gpointer impact)
{
  g_free (((KpImpact *) impact)->title);
}

GArray *
kp_ranking_new (const KpDiff *diff)
{
  GArray *ranking = g_array_new (FALSE, FALSE, sizeof (KpImpact));

  g_array_set_clear_func (ranking, clear_impact);
  for (KpTopic topic = 0; topic < KP_N_TOPICS; topic++)
    for (guint i = 0; diff->changes[topic] != NULL && i < diff->changes[topic]->len; i++)
      add_change (ranking, diff, &g_array_index (diff->changes[topic], KpChange, i));
  for (guint i = 0; diff->findings != NULL && i < diff->findings->len; i++)
    add_finding (ranking, diff, &g_array_index (diff->findings, KpFindingChange, i));
  g_array_sort (ranking, compare_impacts);
  return ranking;
}
