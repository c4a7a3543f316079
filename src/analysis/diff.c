#include "src/analysis/diff.h"

#include <math.h>

#include "src/analysis/disks.h"
#include "src/analysis/losses.h"
#include "src/base/time.h"
#include "src/profile/fold.h"

/* Hundreds of things are compared, each on a few slices, so the bar is high. */
#define LEAST_STANDARD_ERRORS 4
#define LEAST_RELATIVE_CHANGE 0.1
/* A disk has few figures, and people look for these. Its load often comes in bursts, which makes
 * slices differ by more than recordings do; so over enough requests, double or half counts too. */
#define LEAST_DISK_ERRORS 3
#define CLEAR_DISK_RATIO 2
#define LEAST_DISK_REQUESTS 20
/* A figure with no slices has no measured spread. With this one, it has to more than double. */
#define ERROR_OF_A_TOTAL 0.125

/* A smaller change may be real, but helps nobody. */
static const double least_changes[] = {
  [KP_UNIT_NS_PER_S] = 0.01 * KP_NS_PER_S,
  [KP_UNIT_PER_S] = 5,
  [KP_UNIT_BYTES_PER_S] = 16384,
  [KP_UNIT_NS] = KP_NS_PER_US,
};

/* Slices are whole seconds, since counters are kept by the second. */
static KpDiffSide
measure_side (const KpSelection *own, const KpSelection *other, KpEventKind view)
{
  KpSelection *selection = kp_selection_new_matched (own, kp_selection_get_profile (other));
  g_autoptr (GArray) rivals = kp_disks_measure (other);
  const KpShortfall shortfall = kp_losses_measure (own, view);
  const guint64 seconds = kp_selection_get_duration_ns (selection) / KP_NS_PER_S;
  const guint64 n_slices = MIN (seconds, KP_MAX_SLICES);
  const KpDiffSide side = { selection,
                            shortfall.unplaced_ns / kp_metrics_get_divisor (own, view, 1),
                            kp_findings_new (own),
                            kp_metrics_measure (selection, view, shortfall.scale, rivals),
                            g_ptr_array_new_with_free_func ((GDestroyNotify) g_hash_table_unref) };

  for (guint64 i = 0; i < n_slices; i++) {
    g_autoptr (KpSelection) slice = kp_selection_new_slice (
        selection, kp_span_slice (kp_selection_get_range (selection), i, n_slices));

    if (2 * kp_selection_get_measured_ns (slice) > kp_selection_get_duration_ns (slice))
      g_ptr_array_add (side.slices, kp_metrics_measure (slice, view, shortfall.scale, rivals));
  }
  return side;
}

static void
clear_side (KpDiffSide *side)
{
  kp_selection_free (side->selection);
  kp_findings_free (side->findings);
  g_hash_table_unref (side->metrics);
  g_ptr_array_unref (side->slices);
}

/* Returns: NAN for the mean of nothing. */
static double
get_value (GHashTable *metrics, const KpMetric *name)
{
  const KpMetric *metric = g_hash_table_lookup (metrics, name);

  if (metric != NULL)
    return metric->value;
  return name->unit == KP_UNIT_NS ? NAN : 0;
}

/* The square of the standard error: from the slices' spread, or that of a count if it is larger. */
static double
estimate_variance (const KpDiffSide *side, const KpMetric *name)
{
  const KpMetric *whole = g_hash_table_lookup (side->metrics, name);
  double squares = 0, n_values = 0;

  if (whole == NULL)
    return 0;
  if (whole->is_total)
    return MAX (pow (whole->value * ERROR_OF_A_TOTAL, 2), whole->value * whole->grain);
  for (guint i = 0; i < side->slices->len; i++) {
    const double deviation = get_value (g_ptr_array_index (side->slices, i), name) - whole->value;

    if (!isnan (deviation)) {
      squares += deviation * deviation;
      n_values++;
    }
  }
  return n_values < KP_FINDINGS_LEAST_SECONDS
             ? INFINITY
             : MAX (squares / (n_values - 1) / n_values, whole->value * whole->grain);
}

KpChange
kp_diff_look_up (const KpDiff *self, const KpMetric *name)
{
  const KpMetric *before = g_hash_table_lookup (self->before.metrics, name);
  const KpMetric *after = g_hash_table_lookup (self->after.metrics, name);

  return (KpChange){ before != NULL && (after == NULL || before->value > after->value) ? before
                     : after != NULL                                                   ? after
                                                                                       : name,
                     get_value (self->before.metrics, name), get_value (self->after.metrics, name),
                     sqrt (estimate_variance (&self->before, name)),
                     sqrt (estimate_variance (&self->after, name)) };
}

double
kp_diff_get_common_share (const KpDiff *self, const KpDiffSide *side, guint disk)
{
  const char *name =
      kp_profile_get_disk_fact (kp_selection_get_profile (side->selection), disk, "name");
  const KpMetric rate = { KP_TOPIC_DISKS, (char *) (name != NULL ? name : ""), KP_MEASURE_RATE,
                          KP_UNIT_PER_S };
  const double common =
      MIN (get_value (self->before.metrics, &rate), get_value (self->after.metrics, &rate));

  return common > 0 ? common / get_value (side->metrics, &rate) : 1;
}

gboolean
kp_change_is_real (const KpChange *self, double doubt)
{
  const KpMetric *metric = self->metric;
  const gboolean is_disk = metric->topic == KP_TOPIC_DISKS;
  const double size = fabs (self->after - self->before) - doubt;
  const double greater = MAX (self->before, self->after);

  if (is_disk && greater >= CLEAR_DISK_RATIO * MIN (self->before, self->after) && size > 0 &&
      metric->n_events >= LEAST_DISK_REQUESTS)
    return TRUE;
  return size > (is_disk ? LEAST_DISK_ERRORS : LEAST_STANDARD_ERRORS) *
                    sqrt (pow (self->before_error, 2) + pow (self->after_error, 2)) &&
         size >= least_changes[metric->unit] && size >= LEAST_RELATIVE_CHANGE * greater;
}

static void
compare_metric (KpDiff *self, const KpMetric *metric)
{
  const KpChange change = kp_diff_look_up (self, metric);
  const KpDiffSide *lesser = change.after < change.before ? &self->after : &self->before;

  if (self->changes[metric->topic] != NULL &&
      kp_change_is_real (&change, metric->topic == KP_TOPIC_FUNCTIONS ? lesser->doubt : 0))
    g_array_append_val (self->changes[metric->topic], change);
}

static int
compare_changes (gconstpointer left, gconstpointer right)
{
  const KpChange *a = left, *b = right;
  const double lead = fabs (a->after - a->before) - fabs (b->after - b->before);

  if (a->metric->unit != b->metric->unit)
    return a->metric->unit < b->metric->unit ? -1 : 1;
  if (lead != 0)
    return lead > 0 ? -1 : 1;
  return strcmp (a->metric->label, b->metric->label);
}

static void
compare_metrics (KpDiff *self)
{
  GHashTableIter all;
  KpMetric *metric;

  for (KpTopic topic = 0; topic < KP_N_TOPICS; topic++)
    if (kp_metrics_cover (self->before.selection, topic, self->view) &&
        kp_metrics_cover (self->after.selection, topic, self->view))
      self->changes[topic] = g_array_new (FALSE, FALSE, sizeof (KpChange));

  g_hash_table_iter_init (&all, self->before.metrics);
  while (g_hash_table_iter_next (&all, (gpointer *) &metric, NULL))
    compare_metric (self, metric);
  g_hash_table_iter_init (&all, self->after.metrics);
  while (g_hash_table_iter_next (&all, (gpointer *) &metric, NULL))
    if (!g_hash_table_contains (self->before.metrics, metric))
      compare_metric (self, metric);

  for (KpTopic topic = 0; topic < KP_N_TOPICS; topic++)
    if (self->changes[topic] != NULL)
      g_array_sort (self->changes[topic], compare_changes);
}

static GArray *
compare_findings (const KpFindings *before, const KpFindings *after)
{
  GArray *changes;

  if (before->verdict == KP_VERDICT_UNMEASURED || after->verdict == KP_VERDICT_UNMEASURED)
    return NULL;
  changes = g_array_new (FALSE, FALSE, sizeof (KpFindingChange));
  for (guint i = 0; i < before->list->len; i++) {
    const KpFinding *old = g_ptr_array_index (before->list, i);
    const KpFinding *new = kp_findings_find (after, old->id);
    const KpFindingChange change = new != NULL ? (KpFindingChange){ KP_FINDING_STAYED, new }
                                               : (KpFindingChange){ KP_FINDING_WENT, old };

    g_array_append_val (changes, change);
  }
  for (guint i = 0; i < after->list->len; i++) {
    const KpFinding *new = g_ptr_array_index (after->list, i);

    if (kp_findings_find (before, new->id) == NULL)
      g_array_append_vals (changes, &(KpFindingChange){ KP_FINDING_CAME, new }, 1);
  }
  return changes;
}

KpDiff *
kp_diff_new (const KpSelection *before, const KpSelection *after, KpEventKind view)
{
  KpDiff *self = g_new (KpDiff, 1);

  *self = (KpDiff){ measure_side (before, after, view), measure_side (after, before, view), view };
  self->is_too_short =
      MIN (self->before.slices->len, self->after.slices->len) < KP_FINDINGS_LEAST_SECONDS;
  if (!self->is_too_short) {
    self->findings = compare_findings (self->before.findings, self->after.findings);
    compare_metrics (self);
  }
  return self;
}

void
kp_diff_free (KpDiff *self)
{
  if (self == NULL)
    return;
  for (KpTopic topic = 0; topic < KP_N_TOPICS; topic++)
    g_clear_pointer (&self->changes[topic], g_array_unref);
  g_clear_pointer (&self->findings, g_array_unref);
  clear_side (&self->before);
  clear_side (&self->after);
  g_free (self);
}

const char *
kp_finding_fate_id (KpFindingFate fate)
{
  static const char *const ids[] = {
    [KP_FINDING_WENT] = "went", [KP_FINDING_CAME] = "came", [KP_FINDING_STAYED] = "stayed"
  };

  return ids[fate];
}
