#include "src/perfdata/summary.h"

#include "src/base/figure.h"
#include "src/base/numbering.h"
#include "src/perfdata/jitdump.h"
#include "src/profile/facts.h"

#define MAX_LISTED_EVENTS 12
#define DECODE_TRACE "perf inject --itrace=i100usg --strip -i FILE -o NEW"

static void
note_map (KpPerfTally *self, const KpPerfRecord *record)
{
  const char *path = record->map.path;

  self->has_cut_maps |= (record->misc & PERF_RECORD_MISC_PROC_MAP_PARSE_TIMEOUT) != 0;
  self->has_jitdump |= kp_path_is_jitdump (path);
  self->has_injected_code |= kp_path_is_injected_code (path);
}

void
kp_perf_tally_note (KpPerfTally *self, const KpPerfEvent *event, const KpPerfRecord *record)
{
  if (record->type == PERF_RECORD_SAMPLE)
    self->n_samples[event->index]++;
  else if (record->type == PERF_RECORD_LOST)
    self->n_lost_records += record->n_lost;
  else if (record->type == PERF_RECORD_LOST_SAMPLES)
    self->n_lost_samples += record->n_lost;
  else if (record->type == PERF_RECORD_THROTTLE)
    self->n_throttles++;
  else if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
    note_map (self, record);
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

/* @is_sum: whether other events have added samples to its own. */
static void
describe_event (KpProfile *profile, const KpPerfEvent *event, gboolean is_sum)
{
  g_autofree char *frequency = g_strdup_printf ("%llu", event->attr.sample_freq);
  g_autofree char *name = is_sum ? kp_perf_event_get_bare_name (event) : g_strdup (event->name);

  kp_profile_set_fact (profile, KP_FACT_EVENT, name);
  kp_profile_set_fact (profile, KP_FACT_FREQUENCY, event->attr.freq ? frequency : NULL);
  kp_profile_set_fact (profile, KP_FACT_WEIGHT, kp_perf_event_is_clock (event) ? NULL : name);
  if (event->attr.sample_period == 0 && (event->attr.sample_type & PERF_SAMPLE_READ))
    kp_profile_set_gap_printf (
        profile, "event-counted", "For its own stacks, record it outside the group",
        "%s took no samples itself: each count goes to the stack of its group's next sample", name);
  if (event->attr.write_backward)
    kp_profile_set_gap_printf (
        profile, "file-overwritten", "For all of them, record without --overwrite",
        "Each CPU kept only its latest samples, so the busier ones may cover less time");
}

static void
describe_omissions (KpProfile *profile, const KpPerfTally *tally)
{
  if (tally->damage.n_traced > 0)
    kp_profile_set_gap_printf (profile, "file-trace",
                               "Turn it into samples with '" DECODE_TRACE "'",
                               "Bytes of a hardware trace that were not decoded: %s",
                               kp_figure_count (tally->damage.n_traced).text);
  if (tally->has_jitdump && !tally->has_injected_code)
    kp_profile_set_gap_printf (
        profile, "file-jitdump",
        "Record with -k mono, and read what 'perf inject --jit -i FILE -o NEW' writes",
        "A JIT described its code in a jitdump file, which was not read");
  if (tally->has_cut_maps)
    kp_profile_set_gap_printf (
        profile, "file-mappings", "Record with a higher --proc-map-timeout",
        "perf gave up listing a process's mappings, so some of its code has no names");
  if (tally->n_throttles > 0)
    kp_profile_set_gap_printf (
        profile, "file-throttled", "Record with a lower -F",
        "Times that the kernel paused the sampling, as it came too often: %s",
        kp_figure_count (tally->n_throttles).text);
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

static gboolean
has_vm (const KpProfile *profile)
{
  const GArray *threads = kp_profile_get_threads (profile);

  for (guint i = 0; i < threads->len; i++) {
    const KpThread *thread = &g_array_index (threads, KpThread, i);

    if (thread->role == KP_ROLE_VCPU || thread->role == KP_ROLE_MAIN ||
        g_str_has_prefix (thread->name, "qemu-"))
      return TRUE;
  }
  return FALSE;
}

/* Nearly every recording excludes guests, which matters only where there is one. */
static void
describe_exclusions (KpProfile *profile, const GPtrArray *events, const KpPerfEvent *chosen,
                     const char *wanted_event)
{
  const gboolean is_of_vm = has_vm (profile);
  guint excluded = 0;

  for (KpLayer layer = 0; layer < KP_N_LAYERS; layer++) {
    gboolean is_excluded = is_of_vm || !kp_layer_is_guest (layer);

    for (guint i = 0; i < events->len; i++)
      if (kp_perf_event_adds_to (chosen, events->pdata[i], wanted_event))
        is_excluded &= kp_perf_event_excludes (events->pdata[i], layer);
    excluded |= (guint) is_excluded << layer;
  }
  kp_profile_exclude_layers (profile, excluded);
  if ((excluded >> KP_LAYER_GUEST_USER & excluded >> KP_LAYER_GUEST_KERNEL & 1) != 0)
    kp_profile_set_gap_printf (
        profile, "guest-excluded", "Record with 'perf kvm --host --guest record', or with kvmprof",
        "The guest was left out: %s didn't count while it ran, so every share is of the host's side "
        "alone",
        chosen->name);
  else if ((excluded >> KP_LAYER_HOST_USER & excluded >> KP_LAYER_HOST_KERNEL & 1) != 0)
    kp_profile_set_gap_printf (
        profile, "host-excluded", "Record with 'perf kvm --host --guest record', or with kvmprof",
        "The host was left out: %s counted only while a guest ran", chosen->name);
}

/* Events that share a bare name can also be chosen together, by that name. */
static void
describe_choices (KpProfile *profile, const GPtrArray *events, const KpPerfTally *tally)
{
  g_autoptr (KpNumbering) numbering = kp_numbering_new ();
  g_autoptr (GHashTable) bare_names = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  const GPtrArray *names = kp_numbering_get_all (numbering);

  for (guint i = 0; i < events->len; i++) {
    const KpPerfEvent *event = events->pdata[i];
    char *bare_name;

    if (tally->n_samples[i] == 0 || kp_perf_event_is_off_cpu (event))
      continue;
    kp_numbering_add (numbering, event->name, NULL);
    bare_name = kp_perf_event_get_bare_name (event);
    if (!g_hash_table_add (bare_names, bare_name) &&
        kp_perf_event_name_fits (event->name, bare_name))
      kp_numbering_add (numbering, bare_name, NULL);
  }
  for (guint i = 0; i < names->len && names->len > 1; i++) {
    g_autofree char *key = g_strdup_printf (KP_FACT_CHOICE_FORMAT, i);

    kp_profile_set_fact (profile, key, names->pdata[i]);
  }
}

/* @list: of the events that have samples. */
static gboolean
check_choice (const KpPerfEvent *chosen, const char *wanted_event, const KpPerfTally *tally,
              const char *list, GError **error)
{
  if (chosen == NULL)
    return kp_fail (error, KP_ERROR_NOT_FOUND, "it has no event '%s'; give --event one of: %s",
                    wanted_event, list);
  if (kp_perf_event_is_off_cpu (chosen))
    return kp_fail (
        error, KP_ERROR_UNSUPPORTED,
        "the time asleep that --off-cpu records is not read; use perf report for it, or "
        "'kvmprof record' and --view wait");
  if (tally->n_samples[chosen->index] > 0)
    return TRUE;
  if (tally->damage.n_traced > 0)
    return kp_fail (
        error, KP_ERROR_UNSUPPORTED,
        "it holds a hardware trace, which is not decoded; turn that into samples with '" DECODE_TRACE
        "'");
  return wanted_event == NULL || chosen->attr.sample_period != 0 ||
         kp_fail (error, KP_ERROR_NOT_FOUND,
                  "its event '%s' has no samples, and no count that rose; give --event one of: %s",
                  wanted_event, list);
}

gboolean
kp_perf_summarise (KpProfile *profile, const KpPerfHeader *header, const char *wanted_event,
                   const KpPerfTally *tally, GError **error)
{
  const GPtrArray *events = kp_perf_header_get_events (header);
  const KpPerfEvent *chosen = kp_perf_events_choose (header, wanted_event, tally->n_samples);
  g_autofree char *list = list_events (events, tally);
  gboolean has_others = FALSE, is_sum = FALSE;

  if (!check_choice (chosen, wanted_event, tally, list, error))
    return FALSE;
  for (guint i = 0; i < events->len; i++) {
    if (tally->n_samples[i] == 0 || i == chosen->index)
      continue;
    if (kp_perf_event_adds_to (chosen, events->pdata[i], wanted_event))
      is_sum = TRUE;
    else
      has_others = TRUE;
  }
  describe_event (profile, chosen, is_sum);
  if (has_others && g_strcmp0 (wanted_event, chosen->name) != 0)
    kp_profile_set_gap_printf (profile, "mixed-events", "Choose another with --event",
                               "Only %s is shown, of its events: %s",
                               kp_profile_get_fact (profile, KP_FACT_EVENT), list);
  describe_exclusions (profile, events, chosen, wanted_event);
  describe_damage (profile, tally);
  describe_omissions (profile, tally);
  count_lost (profile, tally);
  describe_choices (profile, events, tally);
  return TRUE;
}
