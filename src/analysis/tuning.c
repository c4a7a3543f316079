#include "src/analysis/tuning.h"

#include <math.h>

#include "src/base/figure.h"
#include "src/profile/cgroup-limits.h"
#include "src/profile/facts.h"

static void
setting_clear (gpointer change)
{
  g_free (((KpSettingChange *) change)->name);
}

/* @name: (transfer full) */
static void
compare_setting (GArray *changes, char *name, const char *before, const char *after)
{
  if (g_strcmp0 (before, after) != 0)
    g_array_append_vals (changes, &(KpSettingChange){ name, before, after }, 1);
  else
    g_free (name);
}

/* A release that counts no discards has only the first of these, so its silence means nothing. */
static void
compare_disk_settings (GArray *changes, const KpDiskUse *before, const KpDiskUse *after)
{
  static const char *const keys[] = { "image",         "format",     "bus",        "aio",
                                      "cache",         "iothread",   "limits",     NULL,
                                      "backend",       "layer.1",    "queues",     "discard",
                                      "detect-zeroes", "encryption", "block-size", "cluster-size",
                                      "metadata-cache" };
  const gboolean are_peers =
      kp_disks_count_discards (before->profile) == kp_disks_count_discards (after->profile) ||
      (before->has_guest_side && after->has_guest_side);

  for (gsize i = 0; i < G_N_ELEMENTS (keys) && (keys[i] != NULL || are_peers); i++)
    if (keys[i] != NULL)
      compare_setting (changes,
                       g_strdup_printf ("%s %s", before->name,
                                        g_str_equal (keys[i], "layer.1") ? "backing" : keys[i]),
                       kp_disk_get_fact (before, keys[i]), kp_disk_get_fact (after, keys[i]));
}

static void
compare_all_disk_settings (GArray *changes, const KpSelection *before, const KpSelection *after)
{
  g_autoptr (GArray) old = kp_disks_measure (before);
  g_autoptr (GArray) new = kp_disks_measure (after);

  for (guint i = 0; i < old->len; i++) {
    const KpDiskUse *disk = &g_array_index (old, KpDiskUse, i);
    const KpDiskUse *same = kp_disks_find_named (new, disk->name);

    if (kp_selection_has_disk (before, i) && same != NULL)
      compare_disk_settings (changes, disk, same);
    else if (kp_selection_has_disk (before, i))
      compare_setting (changes, g_strdup (disk->name), "plugged in", NULL);
  }
  for (guint i = 0; i < new->len; i++)
    if (kp_selection_has_disk (after, i) &&
        kp_disks_find_named (old, g_array_index (new, KpDiskUse, i).name) == NULL)
      compare_setting (changes, g_strdup (g_array_index (new, KpDiskUse, i).name), NULL,
                       "plugged in");
}

/* Returns: (nullable) */
static const char *
find_innermost_limit (const KpProfile *profile, const char *file)
{
  const char *limit = NULL;

  for (guint i = 0; limit == NULL && kp_profile_get_cgroup_fact (profile, i, "path") != NULL; i++)
    limit = kp_profile_get_cgroup_fact (profile, i, file);
  return limit;
}

GArray *
kp_tuning_compare_settings (const KpDiff *diff)
{
  static const char *const keys[] = {
    KP_FACT_PINNING,   KP_FACT_HUGE_PAGES,  KP_FACT_PREALLOCATED,
    KP_FACT_KVMCLOCK,  KP_FACT_HALT_POLL,   KP_FACT_THP,
    KP_FACT_HOST_CPUS, KP_FACT_HOST_KERNEL, KP_FACT_GUEST_KERNEL,
  };
  static const char *const limits[] = { KP_CGROUP_LIMITS };
  const KpProfile *before = kp_selection_get_profile (diff->before.selection);
  const KpProfile *after = kp_selection_get_profile (diff->after.selection);
  GArray *changes = g_array_new (FALSE, FALSE, sizeof (KpSettingChange));

  g_array_set_clear_func (changes, setting_clear);
  if (kp_profile_is_imported (before) || kp_profile_is_imported (after))
    return changes;
  compare_all_disk_settings (changes, diff->before.selection, diff->after.selection);
  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    compare_setting (changes, g_strdup (keys[i]), kp_profile_get_fact (before, keys[i]),
                     kp_profile_get_fact (after, keys[i]));
  for (gsize i = 0; i < G_N_ELEMENTS (limits); i++)
    compare_setting (changes, g_strconcat ("cgroup.", limits[i], NULL),
                     find_innermost_limit (before, limits[i]),
                     find_innermost_limit (after, limits[i]));
  return changes;
}

/* Returns: the run that had the better figure, beyond noise. */
static KpBetter
judge (const KpDiskTuning *self, KpTuned tuned)
{
  const KpChange *change = &self->changes[tuned];
  const gboolean is_more_better = tuned <= KP_TUNED_THROUGHPUT;

  if (!kp_change_is_real (change, 0))
    return KP_BETTER_NEITHER;
  return (change->after > change->before) == is_more_better ? KP_BETTER_AFTER : KP_BETTER_BEFORE;
}

/* Appends how the better run's figure stands to the other's, such as "3.1 times the throughput". */
static void
append_ratio (const KpDiskTuning *self, KpTuned tuned, GString *out)
{
  static const char *const nouns[KP_N_TUNED] = { "requests", "throughput", "latency",
                                                 "host CPU for each request" };
  const KpChange *change = &self->changes[tuned];
  const double ratio = self->better == KP_BETTER_AFTER ? change->after / change->before
                                                       : change->before / change->after;
  const guint64 tenths = kp_figure_round (10 * MIN (ratio, 1e9));

  if (ratio >= 2)
    g_string_append_printf (out, "%s.%u times the %s", kp_figure_count (tenths / 10).text,
                            (guint) (tenths % 10), nouns[tuned]);
  else
    g_string_append_printf (out, "%u%% %s %s", (guint) kp_figure_round (100 * fabs (ratio - 1)),
                            ratio > 1 ? "more" : "less", nouns[tuned]);
}

/* Returns: whether any figure favours @side. */
static gboolean
append_ratios (const KpDiskTuning *self, KpTuned work, KpBetter side, const char *opening,
               GString *out)
{
  const KpTuned figures[] = { work, KP_TUNED_LATENCY, KP_TUNED_CPU };
  guint n_all = 0, n_said = 0;

  for (gsize i = 0; i < G_N_ELEMENTS (figures); i++)
    n_all += judge (self, figures[i]) == side;
  for (gsize i = 0; i < G_N_ELEMENTS (figures); i++) {
    if (judge (self, figures[i]) == side) {
      g_string_append (out, n_said++ == 0 ? opening : n_said < n_all ? ", " : " and ");
      append_ratio (self, figures[i], out);
    }
  }
  return n_all > 0;
}

/* More work done decides, then less waiting, and then less CPU. */
static char *
give_verdict (KpDiskTuning *self)
{
  const KpChange *bytes = &self->changes[KP_TUNED_THROUGHPUT];
  const KpTuned work = judge (self, KP_TUNED_THROUGHPUT) != KP_BETTER_NEITHER &&
                               MIN (bytes->before, bytes->after) > 0
                           ? KP_TUNED_THROUGHPUT
                           : KP_TUNED_RATE;
  GString *text;

  self->better = judge (self, work);
  for (KpTuned tuned = KP_TUNED_LATENCY; tuned < KP_N_TUNED && self->better == KP_BETTER_NEITHER;
       tuned++)
    self->better = judge (self, tuned);
  if (self->better == KP_BETTER_NEITHER)
    return g_strdup_printf ("For disk %s, neither run was better, beyond noise.", self->disk);

  text = g_string_new (NULL);
  g_string_printf (text, "For disk %s, %s was better", self->disk,
                   self->better == KP_BETTER_AFTER ? "after" : "before");
  append_ratios (self, work, self->better, ": ", text);
  if (!append_ratios (self, work,
                      self->better == KP_BETTER_AFTER ? KP_BETTER_BEFORE : KP_BETTER_AFTER,
                      ", at the price of ", text))
    g_string_append (text,
                     isnan (self->changes[KP_TUNED_CPU].before + self->changes[KP_TUNED_CPU].after)
                         ? "; its price in host CPU wasn't measured"
                         : ", at no measured price");
  return g_string_free (g_string_append_c (text, '.'), FALSE);
}

static void
tuning_free (gpointer tuning)
{
  g_free (((KpDiskTuning *) tuning)->verdict);
  g_free (tuning);
}

/* Returns: (transfer full) (nullable): the verdict, unless both runs have figures to be weighed. */
static char *
judge_without_figures (KpDiskTuning *self, const KpDiskUse *before, const KpDiskUse *after)
{
  const gboolean has_stopped = self->changes[KP_TUNED_RATE].after == 0;
  const KpDiskUse *still = has_stopped ? after : before;
  const char *when = has_stopped ? "after" : "before";

  if (before == NULL || after == NULL)
    return g_strdup_printf ("There was no disk %s %s, so the runs can't be ranked.", self->disk,
                            after == NULL ? "after" : "before");
  if (self->side == KP_SIDE_NONE)
    return g_strdup_printf (
        "Disk %s wasn't timed in the same place in both runs, so they can't be ranked.",
        self->disk);
  if (!has_stopped && self->changes[KP_TUNED_RATE].before > 0)
    return NULL;
  if (has_stopped && self->changes[KP_TUNED_RATE].before == 0)
    return g_strdup_printf ("Disk %s ended no request in either run.", self->disk);
  if (kp_disk_get_asked (still, KP_ALL_OPS).time_ns == 0)
    return g_strdup_printf ("Disk %s had no request %s, so the runs can't be ranked.", self->disk,
                            when);
  self->better = has_stopped ? KP_BETTER_BEFORE : KP_BETTER_AFTER;
  return g_strdup_printf (
      "For disk %s, %s was better: %s, requests were under way for %s, and none ended.", self->disk,
      has_stopped ? "before" : "after", when,
      kp_figure_time (kp_disk_get_asked (still, KP_ALL_OPS).time_ns).text);
}

/* What is known only for a whole recording is judged by an assumed noise, which isn't shown. */
static double
get_measured_error (const KpDiffSide *side, const KpMetric *name, double error)
{
  const KpMetric *metric = g_hash_table_lookup (side->metrics, name);

  return metric != NULL && metric->is_total ? NAN : error;
}

/* One of the disks may be NULL. */
static KpDiskTuning *
tuning_new (const KpDiff *diff, const KpDiskUse *before, const KpDiskUse *after)
{
  char *disk = (char *) (before != NULL ? before : after)->name;
  KpDiskTuning *self = g_new (KpDiskTuning, 1);

  *self = (KpDiskTuning){ disk,
                          kp_disk_find_common_side (before != NULL ? before : after, after),
                          { { KP_TOPIC_DISKS, disk, KP_MEASURE_RATE, KP_UNIT_PER_S },
                            { KP_TOPIC_DISKS, disk, KP_MEASURE_THROUGHPUT, KP_UNIT_BYTES_PER_S },
                            { KP_TOPIC_DISKS, disk, KP_MEASURE_LATENCY, KP_UNIT_NS },
                            { KP_TOPIC_DISKS, disk, KP_MEASURE_CPU, KP_UNIT_NS } } };
  for (KpTuned tuned = 0; tuned < KP_N_TUNED; tuned++)
    self->changes[tuned] = kp_diff_look_up (diff, &self->names[tuned]);
  self->verdict = judge_without_figures (self, before, after);
  if (self->verdict == NULL)
    self->verdict = give_verdict (self);
  for (KpTuned tuned = 0; tuned < KP_N_TUNED; tuned++) {
    KpChange *change = &self->changes[tuned];

    change->before_error =
        get_measured_error (&diff->before, &self->names[tuned], change->before_error);
    change->after_error =
        get_measured_error (&diff->after, &self->names[tuned], change->after_error);
  }
  return self;
}

static gboolean
is_in_use (const KpSelection *selection, const KpDiskUse *disk)
{
  return disk != NULL && kp_selection_has_disk (selection, disk->number) && kp_disk_was_used (disk);
}

GPtrArray *
kp_tuning_compare_disks (const KpDiff *diff)
{
  GPtrArray *tunings = g_ptr_array_new_with_free_func (tuning_free);
  g_autoptr (GArray) old = kp_disks_measure (diff->before.selection);
  g_autoptr (GArray) new = kp_disks_measure (diff->after.selection);

  if (diff->changes[KP_TOPIC_DISKS] == NULL)
    return tunings;
  for (guint i = 0; i < old->len; i++) {
    const KpDiskUse *before = &g_array_index (old, KpDiskUse, i);

    if (is_in_use (diff->before.selection, before))
      g_ptr_array_add (tunings, tuning_new (diff, before, kp_disks_find_named (new, before->name)));
  }
  for (guint i = 0; i < new->len; i++) {
    const KpDiskUse *after = &g_array_index (new, KpDiskUse, i);
    const KpDiskUse *before = kp_disks_find_named (old, after->name);

    if (is_in_use (diff->after.selection, after) && !is_in_use (diff->before.selection, before))
      g_ptr_array_add (tunings, tuning_new (diff, before, after));
  }
  return tunings;
}
