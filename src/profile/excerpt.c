#include "src/profile/excerpt.h"

#include "src/base/compare.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/profile/range.h"
#include "src/profile/writer.h"

typedef struct {
  const KpProfile *profile;
  KpWriter *writer;
  guint64 start_ns;
  KpCutter *cutter;
} Excerpt;

/* A cut inside a chunk moves to its end, so that no figure is an estimate. */
static guint64
choose_start (const KpProfile *profile, guint64 length_ns)
{
  const guint64 cut_ns = MAX (kp_profile_get_duration_ns (profile), length_ns) - length_ns;
  const KpSpan chunk = kp_profile_find_chunk (profile, cut_ns);

  return chunk.from_ns < cut_ns ? chunk.to_ns : cut_ns;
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

/* No event need have these frames. */
static void
copy_guest_names (const Excerpt *self)
{
  const KpStackTable *stacks = kp_profile_get_stacks (self->profile);

  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++)
    if (kp_frame_names_guest_code (kp_stack_table_get_frame (stacks, id)))
      kp_writer_add_stack (self->writer, kp_stack_table_get_frame (stacks, id), 1);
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
  if (!kp_cutter_cut_event (self->cutter, &event))
    return;
  event.time_ns -= self->start_ns;
  event.stack = copy_stack (self, event.stack);
  kp_writer_add_event (self->writer, kp_profile_find_thread (self->profile, event.thread_id),
                       &event);
}

static void
copy_tally (const Excerpt *self, KpTally tally)
{
  KpHistogram gain = { 0 };

  if (!kp_cutter_cut_tally (self->cutter, &tally))
    return;
  kp_tally_add_to (&tally, &gain);
  tally.key.stack = copy_stack (self, tally.key.stack);
  kp_writer_add_tally (self->writer, kp_profile_find_thread (self->profile, tally.key.thread_id),
                       &tally.key, &gain);
}

/* An event or a tally, which the file may have had long after its own chunk. */
typedef struct {
  guint64 time_ns;
  const KpEvent *event;
  const KpTally *tally;
} Entry;

static int
compare_entries (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const Entry *) right)->time_ns, ((const Entry *) left)->time_ns);
}

static GArray *
sort_by_time (const KpProfile *profile)
{
  const GArray *events = kp_profile_get_events (profile);
  const GArray *tallies = kp_profile_get_tallies (profile);
  GArray *entries = g_array_new (FALSE, FALSE, sizeof (Entry));

  for (guint i = 0; i < events->len; i++) {
    const KpEvent *event = &g_array_index (events, KpEvent, i);

    g_array_append_vals (entries, &(Entry){ event->time_ns, event }, 1);
  }
  for (guint i = 0; i < tallies->len; i++) {
    const KpTally *tally = &g_array_index (tallies, KpTally, i);

    g_array_append_vals (entries, &(Entry){ tally->from_ns, NULL, tally }, 1);
  }
  g_array_sort (entries, compare_entries);
  return entries;
}

/* Returns: the index of the first entry that is left. */
static guint
copy_before (const Excerpt *self, const GArray *entries, guint next, guint64 time_ns)
{
  for (; next < entries->len && g_array_index (entries, Entry, next).time_ns < time_ns; next++) {
    const Entry *entry = &g_array_index (entries, Entry, next);

    if (entry->event != NULL)
      copy_event (self, *entry->event);
    else
      copy_tally (self, *entry->tally);
  }
  return next;
}

static gboolean
copy_chunks (const Excerpt *self, GError **error)
{
  const GArray *chunks = kp_profile_get_chunks (self->profile);
  g_autoptr (GArray) entries = sort_by_time (self->profile);
  guint64 flushed_ns = self->start_ns;
  guint next = 0;

  for (guint i = 0; i < chunks->len; i++) {
    const KpSpan chunk = g_array_index (chunks, KpSpan, i);

    if (chunk.from_ns < self->start_ns)
      continue;
    if (chunk.from_ns > flushed_ns &&
        !kp_writer_flush (self->writer, chunk.from_ns - self->start_ns, error))
      return FALSE;
    next = copy_before (self, entries, next, chunk.to_ns);
    flushed_ns = chunk.to_ns;
    if (!kp_writer_flush (self->writer, flushed_ns - self->start_ns, error))
      return FALSE;
  }
  copy_before (self, entries, next, G_MAXUINT64);
  return kp_writer_finish (self->writer,
                           kp_profile_get_duration_ns (self->profile) - self->start_ns, error);
}

gboolean
kp_excerpt_write (const KpProfile *profile, guint64 length_ns, KpSink sink, GError **error)
{
  g_autoptr (KpWriter) writer = kp_writer_new (sink);
  const guint64 start_ns = choose_start (profile, length_ns);
  g_auto (KpCutter) cutter = kp_cutter_new (profile, (KpSpan){ start_ns, G_MAXUINT64 });
  Excerpt self = { profile, writer, start_ns, &cutter };

  g_tree_foreach (kp_profile_get_facts (profile), copy_fact, &self);
  copy_gaps (&self);
  copy_guest_names (&self);
  return copy_chunks (&self, error);
}
