#include "src/analysis/guest-counters.h"

#include "src/base/compare.h"
#include "src/base/figure.h"
#include "src/profile/facts.h"

KpSurveyed
kp_selection_get_surveyed (const KpSelection *selection, const char *what)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_GUEST_SURVEYED);

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = totals->pdata[i];

    if (g_str_equal (total->key.label, what))
      return (KpSurveyed){ total->total.sum, total->total.count };
  }
  return (KpSurveyed){ 0 };
}

static double
get_mean (const KpTallyTotal *level)
{
  return (double) level->total.sum / (double) MAX (level->total.count, 1);
}

static guint64
get_mean_bytes (const KpTallyTotal *pages)
{
  return kp_figure_round (get_mean (pages) * KP_GUEST_PAGE_SIZE);
}

/* A gain of nothing has no tally, so a fact says which were read. A level always has one. */
static void
measure_values (KpGuestCounters *self, const KpSelection *selection)
{
  const char *fact =
      kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_GUEST_COUNTERS);
  g_auto (GStrv) ids = g_strsplit (fact != NULL ? fact : "", " ", -1);
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, KP_TALLY_GUEST_COUNTER);

  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++)
    if (!kp_guest_counter_kinds[counter].is_level &&
        g_strv_contains ((const char *const *) ids, kp_guest_counter_kinds[counter].id))
      self->known |= 1ull << counter;
  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = totals->pdata[i];
    const KpGuestCounter counter = kp_guest_counter_find (total->key.label);
    const KpCounterKind *kind = &kp_guest_counter_kinds[counter];

    if (counter == KP_N_GUEST_COUNTERS || (kind->is_level && total->total.count == 0))
      continue;
    self->known |= 1ull << counter;
    self->values[counter] = (kind->is_level ? get_mean (total) : (double) total->total.sum) *
                            (kind->unit == KP_IN_PAGES ? KP_GUEST_PAGE_SIZE : 1);
  }
}

typedef struct {
  KpGuestCgroup sums;
  guint64 most_throttled_ns; /* Under the quota that it has, */
  guint64 longest_ms;        /* and how long it had its limit. */
} Cgroup;

static void
add_to_cgroup (Cgroup *self, const KpTallyTotal *total)
{
  const char *name = total->key.name;

  if (g_str_equal (name, KP_TALLY_GUEST_THROTTLED)) {
    self->sums.n_throttlings += total->total.count;
    self->sums.throttled_ns += total->total.sum;
    if (total->key.code != 0 && total->total.sum >= self->most_throttled_ns) {
      self->most_throttled_ns = total->total.sum;
      self->sums.quota_ns_per_s = total->key.code;
    }
  } else if (g_str_equal (name, KP_TALLY_GUEST_MEMORY_HITS)) {
    self->sums.n_limit_hits += total->total.count;
  } else if (g_str_equal (name, KP_TALLY_GUEST_OOM_KILLS)) {
    self->sums.n_oom_kills += total->total.count;
  } else if (total->total.count >= self->longest_ms) {
    self->longest_ms = total->total.count;
    self->sums.limit_bytes = total->key.code * KP_GUEST_PAGE_SIZE;
    self->sums.used_bytes = get_mean_bytes (total);
  }
}

static int
compare_cgroups (gconstpointer left, gconstpointer right)
{
  const KpGuestCgroup *a = left, *b = right;

  if (a->n_oom_kills != b->n_oom_kills)
    return kp_compare_falling (a->n_oom_kills, b->n_oom_kills);
  if (a->throttled_ns != b->throttled_ns)
    return kp_compare_falling (a->throttled_ns, b->throttled_ns);
  return a->n_limit_hits != b->n_limit_hits ? kp_compare_falling (a->n_limit_hits, b->n_limit_hits)
                                            : g_strcmp0 (a->path, b->path);
}

static void
list_cgroup (gpointer path, gpointer cgroup, gpointer cgroups)
{
  g_array_append_val (cgroups, ((Cgroup *) cgroup)->sums);
}

static void
measure_cgroups (KpGuestCounters *self, const KpSelection *selection)
{
  static const char *const names[] = { KP_TALLY_GUEST_THROTTLED, KP_TALLY_GUEST_MEMORY_LIMIT,
                                       KP_TALLY_GUEST_MEMORY_HITS, KP_TALLY_GUEST_OOM_KILLS };
  g_autoptr (GHashTable) by_path = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);

  for (gsize i = 0; i < G_N_ELEMENTS (names); i++) {
    g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, names[i]);

    for (guint j = 0; j < totals->len; j++) {
      const KpTallyTotal *total = totals->pdata[j];

      if (!g_hash_table_contains (by_path, total->key.label))
        g_hash_table_insert (by_path, (gpointer) total->key.label,
                             g_memdup2 (&(Cgroup){ { total->key.label } }, sizeof (Cgroup)));
      add_to_cgroup (g_hash_table_lookup (by_path, total->key.label), total);
    }
  }
  g_hash_table_foreach (by_path, list_cgroup, self->cgroups);
  g_array_sort (self->cgroups, compare_cgroups);
}

static int
compare_noted (gconstpointer left, gconstpointer right)
{
  const KpNotedProcess *a = left, *b = right;
  const double a_weight = (double) MAX (a->bytes, 1) * (double) a->time_ns;
  const double b_weight = (double) MAX (b->bytes, 1) * (double) b->time_ns;

  return (a_weight < b_weight) - (a_weight > b_weight);
}

static GArray *
measure_noted (const KpSelection *selection, KpNotedKind kind)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, kp_noted_tallies[kind]);
  GArray *noted = g_array_new (FALSE, FALSE, sizeof (KpNotedProcess));

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = totals->pdata[i];

    g_array_append_vals (noted,
                         &(KpNotedProcess){ total->key.label, total->key.code,
                                            total->total.count * KP_NS_PER_MS,
                                            get_mean_bytes (total) },
                         1);
  }
  g_array_sort (noted, compare_noted);
  return noted;
}

KpGuestCounters
kp_guest_counters_measure (const KpSelection *selection)
{
  KpGuestCounters self = { kp_selection_get_surveyed (selection, KP_SURVEYED_COUNTERS).time_ns,
                           .cgroups = g_array_new (FALSE, FALSE, sizeof (KpGuestCgroup)) };

  for (KpNotedKind kind = 0; kind < KP_N_NOTED_KINDS; kind++)
    self.noted[kind] = measure_noted (selection, kind);
  if (self.covered_ns > 0) {
    measure_values (&self, selection);
    measure_cgroups (&self, selection);
  }
  return self;
}

void
kp_guest_counters_clear (KpGuestCounters *self)
{
  g_clear_pointer (&self->cgroups, g_array_unref);
  for (KpNotedKind kind = 0; kind < KP_N_NOTED_KINDS; kind++)
    g_clear_pointer (&self->noted[kind], g_array_unref);
}

guint64
kp_guest_counters_get (const KpGuestCounters *self, KpGuestCounter counter)
{
  return kp_figure_round (self->values[counter]);
}
