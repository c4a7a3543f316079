#include "src/perfdata/summary.h"

#include <string.h>

#include "src/base/figure.h"
#include "src/profile/facts.h"

#define MAX_LISTED_EVENTS 12

gboolean
kp_perf_event_is_clock (const KpPerfEvent *event)
{
  return event->attr.type == PERF_TYPE_SOFTWARE && (event->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
                                                    event->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

static gboolean
starts_with_word (const char *text, const char *word)
{
  return g_str_has_prefix (text, word) && strchr (":/,", text[strlen (word)]) != NULL;
}

gboolean
kp_perf_event_is_called (const KpPerfEvent *event, const char *name)
{
  const char *after_unit;

  if (name == NULL || starts_with_word (event->name, name))
    return TRUE;
  after_unit = strchr (event->name, '/');
  return after_unit != NULL && starts_with_word (after_unit + 1, name);
}

static char *
list_events (const GPtrArray *events, const KpPerfTally *tally)
{
  GString *list = g_string_new (NULL);
  guint n_listed = 0;

  for (guint i = 0; i < events->len; i++)
    if ((tally->n_samples[i] > 0 || events->len == 1) && n_listed++ < MAX_LISTED_EVENTS)
      g_string_append_printf (list, "%s%s (%s)", list->len > 0 ? ", " : "",
                              ((const KpPerfEvent *) g_ptr_array_index (events, i))->name,
                              kp_figure_count (tally->n_samples[i]).text);
  if (n_listed > MAX_LISTED_EVENTS)
    g_string_append_printf (list, " and %u more", n_listed - MAX_LISTED_EVENTS);
  return g_string_free (list, FALSE);
}

static void
describe_event (KpProfile *profile, const KpPerfEvent *event)
{
  g_autofree char *frequency = g_strdup_printf ("%llu", event->attr.sample_freq);

  kp_profile_set_fact (profile, KP_FACT_EVENT, event->name);
  kp_profile_set_fact (profile, KP_FACT_FREQUENCY, event->attr.freq ? frequency : NULL);
  kp_profile_set_fact (profile, KP_FACT_WEIGHT,
                       kp_perf_event_is_clock (event) ? NULL : event->name);
}

/* Cycles can't be added to cache misses, so every sample then weighs the same. */
static void
describe_mixture (KpProfile *profile, const char *list)
{
  const GArray *samples = kp_profile_get_events (profile);

  for (guint i = 0; i < samples->len; i++)
    g_array_index (samples, KpEvent, i).weight_ns = 1;
  kp_profile_set_fact (profile, KP_FACT_EVENT, "several events");
  kp_profile_set_fact (profile, KP_FACT_WEIGHT, "samples");
  kp_profile_set_gap_printf (profile, "mixed-events", "Choose one with --event",
                             "The samples of several events are counted together: %s", list);
}

static void
describe_damage (KpProfile *profile, const KpPerfTally *tally)
{
  const KpPerfDamage *damage = &tally->damage;

  if (damage->is_unfinished)
    kp_profile_set_gap_printf (
        profile, "file-unfinished", "End perf with Ctrl-C, and copy the whole file",
        "This perf.data was never finished or is cut short, so it may lack build IDs");
  if (damage->n_unread > 0 && !damage->is_unfinished)
    kp_profile_set_gap_printf (
        profile, "file-damaged", "Copy it again, and keep perf's messages out of its output",
        "Its last %s bytes are no whole records", kp_figure_count (damage->n_unread).text);
  if (damage->n_malformed > 0)
    kp_profile_set_gap_printf (profile, "file-malformed-records", "Record it again",
                               "Malformed records skipped: %s",
                               kp_figure_count (damage->n_malformed).text);
  if (damage->n_unknown > 0)
    kp_profile_set_gap_printf (
        profile, "file-unknown-records", "The tool that wrote it may show more",
        "Records of unknown types skipped: %s", kp_figure_count (damage->n_unknown).text);
  if (tally->n_unchecked_files > 0)
    kp_profile_set_gap_printf (profile, "build-ids", "Record with --buildid-mmap",
                               "Files that were read with no build ID to check them by: %u",
                               tally->n_unchecked_files);
}

/* perf ends a file with its own sum of the losses that the kernel has reported on the way. */
static void
count_lost (KpProfile *profile, const KpPerfTally *tally)
{
  kp_profile_add_tally (profile,
                        &(KpTally){ .key = { KP_TALLY_LOST, "perf" },
                                    .to_ns = kp_profile_get_duration_ns (profile),
                                    .count = MAX (tally->n_lost_records, tally->n_lost_samples) });
}

gboolean
kp_perf_summarise (KpProfile *profile, const KpPerfHeader *header, const char *wanted_event,
                   const KpPerfTally *tally, GError **error)
{
  const GPtrArray *events = kp_perf_header_get_events (header);
  g_autofree char *list = list_events (events, tally);
  const KpPerfEvent *chosen = NULL;
  guint n_sampled = 0;

  for (guint i = 0; i < events->len; i++) {
    const KpPerfEvent *event = g_ptr_array_index (events, i);

    if (!kp_perf_event_is_called (event, wanted_event))
      continue;
    if (chosen == NULL || (tally->n_samples[i] > 0 && n_sampled == 0))
      chosen = event;
    n_sampled += tally->n_samples[i] > 0;
  }
  if (chosen == NULL)
    return kp_fail (error, KP_ERROR_NOT_FOUND, "it has no event '%s'; give --event one of: %s",
                    wanted_event, list);
  if (n_sampled > 1)
    describe_mixture (profile, list);
  else
    describe_event (profile, chosen);
  describe_damage (profile, tally);
  count_lost (profile, tally);
  return TRUE;
}
