#include "src/profile/excerpt.h"

#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/profile/writer.h"

typedef struct {
  const KpProfile *profile;
  KpWriter *writer;
  guint64 start_ns;
  guint64 flushed_ns;
  guint next_event;
} Excerpt;

/* A tally can't be split, so a cut inside one moves to its end. */
static guint64
choose_start (const KpProfile *profile, guint64 length_ns)
{
  const GArray *tallies = kp_profile_get_tallies (profile);
  const guint64 cut_ns = MAX (kp_profile_get_duration_ns (profile), length_ns) - length_ns;

  for (guint i = 0; i < tallies->len; i++) {
    const KpTally *tally = &g_array_index (tallies, KpTally, i);

    if (tally->from_ns < cut_ns && cut_ns < tally->to_ns)
      return tally->to_ns;
  }
  return cut_ns;
}

static gboolean
copy_fact (gpointer key, gpointer value, gpointer data)
{
  const Excerpt *self = data;
  g_autoptr (GDateTime) started =
      g_str_equal (key, KP_FACT_STARTED) ? g_date_time_new_from_iso8601 (value, NULL) : NULL;
  g_autoptr (GDateTime) cut =
      started != NULL ? g_date_time_add (started, (GTimeSpan) (self->start_ns / KP_NS_PER_US))
                      : NULL;
  g_autofree char *text =
      cut != NULL ? g_date_time_format (cut, KP_STARTED_FORMAT) : g_strdup (value);

  kp_writer_set_fact (self->writer, key, "%s", text);
  return FALSE;
}

static void
copy_gaps (const Excerpt *self)
{
  const GArray *gaps = kp_profile_get_gaps (self->profile);

  for (guint i = 0; i < gaps->len; i++)
    if (!g_str_has_prefix (g_array_index (gaps, KpGap, i).id, "file-"))
      kp_writer_set_gap (self->writer, &g_array_index (gaps, KpGap, i));
}

static KpStackId
copy_stack (const Excerpt *self, KpStackId stack)
{
  const KpStackTable *stacks = kp_profile_get_stacks (self->profile);
  KpFrameId ids[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (stacks, stack, ids);
  g_autofree KpFrame *frames = g_new (KpFrame, depth);

  for (guint i = 0; i < depth; i++)
    frames[i] = *kp_stack_table_get_frame (stacks, ids[i]);
  return kp_writer_add_stack (self->writer, frames, depth);
}

static void
copy_event (const Excerpt *self, KpEvent event)
{
  if (event.time_ns < self->start_ns) {
    const guint64 early_ns = self->start_ns - event.time_ns;

    if (early_ns >= event.span_ns)
      return;
    event.weight_ns -=
        (guint64) ((double) event.weight_ns * (double) early_ns / (double) event.span_ns);
    event.span_ns -= early_ns;
    event.time_ns = self->start_ns;
  }
  event.time_ns -= self->start_ns;
  event.stack = copy_stack (self, event.stack);
  kp_writer_add_event (self->writer, kp_profile_find_thread (self->profile, event.thread_id),
                       &event);
}

static void
copy_events_before (Excerpt *self, guint64 time_ns)
{
  const GArray *events = kp_profile_get_events (self->profile);

  while (self->next_event < events->len &&
         g_array_index (events, KpEvent, self->next_event).time_ns < time_ns)
    copy_event (self, g_array_index (events, KpEvent, self->next_event++));
}

static void
copy_tally (const Excerpt *self, const KpTally *tally)
{
  KpHistogram gain = { tally->count, tally->sum };
  KpTallyKey key = tally->key;

  for (guint i = 0; i < tally->n_buckets; i++)
    gain.buckets[tally->first_bucket + i] = tally->buckets[i];
  key.stack = copy_stack (self, key.stack);
  kp_writer_add_tally (self->writer, kp_profile_find_thread (self->profile, key.thread_id), &key,
                       &gain);
}

static gboolean
end_chunk (Excerpt *self, guint64 time_ns, GError **error)
{
  if (time_ns <= self->flushed_ns)
    return TRUE;
  copy_events_before (self, time_ns);
  self->flushed_ns = time_ns;
  return kp_writer_flush (self->writer, time_ns - self->start_ns, error);
}

gboolean
kp_excerpt_write (const KpProfile *profile, guint64 length_ns, KpSink sink, GError **error)
{
  g_autoptr (KpWriter) writer = kp_writer_new (sink);
  const GArray *tallies = kp_profile_get_tallies (profile);
  const guint64 start_ns = choose_start (profile, length_ns);
  Excerpt self = { profile, writer, start_ns, start_ns };
  guint64 chunk_end_ns = start_ns;

  g_tree_foreach (kp_profile_get_facts (profile), copy_fact, &self);
  copy_gaps (&self);
  for (guint i = 0; i < tallies->len; i++) {
    const KpTally *tally = &g_array_index (tallies, KpTally, i);

    if (tally->from_ns < start_ns)
      continue;
    if (tally->to_ns != chunk_end_ns &&
        !(end_chunk (&self, chunk_end_ns, error) && end_chunk (&self, tally->from_ns, error)))
      return FALSE;
    chunk_end_ns = tally->to_ns;
    copy_tally (&self, tally);
  }
  if (!end_chunk (&self, chunk_end_ns, error))
    return FALSE;
  copy_events_before (&self, G_MAXUINT64);
  return kp_writer_finish (writer, kp_profile_get_duration_ns (profile) - start_ns, error);
}
