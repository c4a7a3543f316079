#include "src/profile/range.h"

#include "src/base/figure.h"
#include "src/profile/guest-counters.h"

KpSpan
kp_range_new (const KpProfile *profile, guint64 from_ns, guint64 to_ns)
{
  return (KpSpan){ from_ns, to_ns > 0 && to_ns < kp_profile_get_duration_ns (profile)
                                ? to_ns
                                : G_MAXUINT64 };
}

guint64
kp_pro_rata (guint64 value, guint64 part, guint64 whole)
{
  return part == whole ? value : kp_figure_round ((double) value * (double) part / (double) whole);
}

KpCutter
kp_cutter_new (const KpProfile *profile, KpSpan range)
{
  const KpSpan loaded = kp_profile_get_loaded_range (profile);

  return (KpCutter){ range,
                     { kp_span_clip (kp_profile_find_chunk (profile, range.from_ns), loaded),
                       kp_span_clip (kp_profile_find_chunk (profile, range.to_ns), loaded) },
                     g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) };
}

void
kp_cutter_clear (KpCutter *self)
{
  g_clear_pointer (&self->roundoff, g_hash_table_unref);
}

/* Rounded one by one, a third of many single requests would be none. */
static guint64
share_count (KpCutter *self, const char *series, const char *label, guint64 count, KpSpan kept,
             KpSpan whole)
{
  g_autofree char *key = g_strconcat (series, " ", label, NULL);
  double *owed = g_hash_table_lookup (self->roundoff, key);
  guint64 share;

  if (owed == NULL) {
    owed = g_new0 (double, 1);
    g_hash_table_insert (self->roundoff, g_steal_pointer (&key), owed);
  }
  *owed += (double) count * (double) kp_span_length (kept) / (double) kp_span_length (whole);
  share = MIN (kp_figure_round (MAX (*owed, 0)), count);
  *owed -= (double) share;
  return share;
}

static gboolean
has_moment (KpSpan span, guint64 time_ns)
{
  return span.from_ns <= time_ns && time_ns < span.to_ns;
}

static KpSpan
find_shared_span (const KpCutter *self, const KpEvent *event)
{
  const KpSpan own = kp_event_get_span (event);

  for (gsize i = 0; i < G_N_ELEMENTS (self->edges) && !kp_event_kind_is_tick (event->kind); i++)
    if (has_moment (self->edges[i], own.from_ns) && own.to_ns <= self->edges[i].to_ns)
      return self->edges[i];
  return own;
}

gboolean
kp_cutter_cut_event (KpCutter *self, KpEvent *event)
{
  static const char *const series[KP_N_EVENT_KINDS] = { "ticks", "waits", "requests",
                                                        "tasks", "turns", "net-ticks" };
  const KpSpan whole = find_shared_span (self, event);
  const KpSpan kept = kp_span_clip (whole, self->range);

  if (kp_span_length (kept) == kp_span_length (whole))
    return has_moment (self->range, whole.from_ns);
  if (kp_span_length (kept) == 0)
    return FALSE;
  event->time_ns = kept.from_ns;
  event->span_ns = kp_span_length (kept);
  event->weight_ns = kp_pro_rata (event->weight_ns, event->span_ns, kp_span_length (whole));
  event->count = share_count (self, series[event->kind], "", event->count, kept, whole);
  return TRUE;
}

static void
share_buckets (KpCutter *self, KpTally *tally, guint64 count)
{
  guint64 seen = 0, given = 0;

  for (guint i = 0; i < tally->n_buckets; i++) {
    seen += tally->buckets[i];
    self->buckets[i] = kp_take_gain (kp_pro_rata (seen, count, tally->count), &given);
  }
  tally->buckets = self->buckets;
  tally->count = count;
}

gboolean
kp_cutter_cut_tally (KpCutter *self, KpTally *tally)
{
  const KpSpan whole = { tally->from_ns, tally->to_ns };
  const KpSpan kept = kp_span_clip (whole, self->range);
  const char *name = tally->key.name;

  if (kp_span_length (kept) == kp_span_length (whole))
    return has_moment (self->range, whole.from_ns);
  if (kp_span_length (kept) == 0)
    return FALSE;
  tally->from_ns = kept.from_ns;
  tally->to_ns = kept.to_ns;

  /* A level stays what it was, however its time is rounded. */
  if (tally->count > 0 && kp_tally_is_level (name, tally->key.label)) {
    const guint64 level = tally->sum / tally->count;

    share_buckets (
        self, tally,
        MAX (kp_pro_rata (tally->count, kp_span_length (kept), kp_span_length (whole)), 1));
    tally->sum = level * tally->count;
    return TRUE;
  }
  tally->sum = kp_pro_rata (tally->sum, kp_span_length (kept), kp_span_length (whole));
  /* Counts that must have one sum are one series: a reason's places, and all disks' requests. */
  share_buckets (self, tally,
                 share_count (self, kp_tally_is_exit_place (name) ? KP_TALLY_EXIT_SITE : name,
                              g_str_has_prefix (name, "disk.") ? "" : tally->key.label,
                              tally->count, kept, whole));
  return TRUE;
}
