/* The guest's own counters, its cgroups' and the processes that it notes. The guest chooses every
 * figure and every name, so all are bounded. */
#include "src/profile/facts.h"
#include "src/record/answers.h"

#define MAX_LEVEL (1ull << 32)
#define MAX_GAIN (1ull << 42)

typedef struct {
  KpRecordContext *context;
  KpAnswers answers;
  guint64 known; /* Of all answers so far. */

  /* The latest answer's. One that had no chunks of its own adds its gains to the last of these. */
  GArray *chunks;
  guint64 read_ns;
  gboolean has_levels;
} GuestCounters;

static gpointer
open_subject (KpRecordContext *context)
{
  return g_memdup2 (&(GuestCounters){ context, kp_answers_new (context),
                                      .chunks = g_array_new (FALSE, FALSE, sizeof (KpSpan)) },
                    sizeof (GuestCounters));
}

static void
write_gain (const GuestCounters *self, const KpTallyKey *key, guint64 count, guint64 sum)
{
  kp_answers_write_gain (&self->answers, self->chunks, self->read_ns, key,
                         &(KpHistogram){ MIN (count, MAX_GAIN), MIN (sum, MAX_GAIN) });
}

/* The count is of milliseconds, and the sum the level times that. So any range has its mean. */
static void
write_level (const GuestCounters *self, const KpTallyKey *key, guint64 level)
{
  for (guint i = 0; i < self->chunks->len && self->has_levels; i++) {
    const KpSpan chunk = g_array_index (self->chunks, KpSpan, i);
    const guint64 n_ms = MAX (kp_span_length (chunk) / KP_NS_PER_MS, 1);

    kp_writer_add_late_tally (self->context->writer, NULL, key,
                              &(KpHistogram){ n_ms, n_ms * MIN (level, MAX_LEVEL) }, chunk.from_ns,
                              chunk.to_ns);
  }
}

static void
note_known (GuestCounters *self, guint64 known)
{
  g_autoptr (GString) ids = NULL;

  if ((known | self->known) == self->known)
    return;
  self->known |= known;
  ids = g_string_new (NULL);
  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++)
    if (self->known >> counter & 1)
      g_string_append_printf (ids, "%s%s", ids->len > 0 ? " " : "",
                              kp_guest_counter_kinds[counter].id);
  kp_writer_set_fact (self->context->writer, KP_FACT_GUEST_COUNTERS, "%s", ids->str);
}

/* The first answer has gains from before the recording. */
static void
choose_chunks (GuestCounters *self, guint64 time_ns)
{
  if (self->answers.answered_ns == 0)
    g_array_unref (kp_answers_take (&self->answers, time_ns));
  else
    self->has_levels = kp_answers_choose (&self->answers, time_ns, &self->chunks, &self->read_ns);
}

static void
take_answer (GuestCounters *self, const KpInput *input)
{
  KpGuestCountersRow row;

  kp_input_read_row (input, &row, sizeof row);
  row.known &= (1ull << KP_N_GUEST_COUNTERS) - 1;
  choose_chunks (self, input->time_ns);
  if (row.known == 0 || self->chunks->len == 0)
    return;

  note_known (self, row.known);
  if (self->has_levels)
    write_gain (self, &(KpTallyKey){ KP_TALLY_GUEST_SURVEYED, KP_SURVEYED_COUNTERS }, 0,
                self->read_ns);
  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++) {
    const KpTallyKey key = { KP_TALLY_GUEST_COUNTER, kp_guest_counter_kinds[counter].id };

    if (!(row.known >> counter & 1))
      continue;
    if (kp_guest_counter_kinds[counter].is_level)
      write_level (self, &key, row.values[counter]);
    else if (row.values[counter] > 0)
      write_gain (self, &key, 0, row.values[counter]);
  }
}

static void
take_cgroup (const GuestCounters *self, const KpInput *input)
{
  const char *path = kp_record_admit_label (self->context, input);
  KpGuestCgroupRow row;

  kp_input_read_row (input, &row, sizeof row);
  if (row.quota_ns_per_s > 0 || row.throttled_ns > 0)
    write_gain (self, &(KpTallyKey){ KP_TALLY_GUEST_THROTTLED, path, row.quota_ns_per_s },
                row.n_throttlings, row.throttled_ns);
  if (row.limit_pages > 0)
    write_level (
        self, &(KpTallyKey){ KP_TALLY_GUEST_MEMORY_LIMIT, path, MIN (row.limit_pages, MAX_LEVEL) },
        row.used_pages);
  if (row.n_limit_hits > 0)
    write_gain (self, &(KpTallyKey){ KP_TALLY_GUEST_MEMORY_HITS, path }, row.n_limit_hits, 0);
  if (row.n_oom_kills > 0)
    write_gain (self, &(KpTallyKey){ KP_TALLY_GUEST_OOM_KILLS, path }, row.n_oom_kills, 0);
}

static void
take_task (const GuestCounters *self, const KpInput *input)
{
  KpNotedTaskRow row;

  kp_input_read_row (input, &row, sizeof row);
  if (row.kind < KP_N_NOTED_KINDS)
    write_level (self,
                 &(KpTallyKey){ kp_noted_tallies[row.kind],
                                kp_record_admit_label (self->context, input), row.pid },
                 row.pages);
}

static void
feed (gpointer self, const KpInput *input)
{
  if (input->form == KP_GUEST_COUNTERS_ANSWER)
    take_answer (self, input);
  else if (input->form == KP_GUEST_COUNTERS_CGROUP)
    take_cgroup (self, input);
  else
    take_task (self, input);
}

static void
mark (gpointer self)
{
  kp_answers_mark (&((GuestCounters *) self)->answers);
}

static void
close_subject (gpointer data)
{
  GuestCounters *self = data;

  g_array_unref (self->chunks);
  kp_answers_clear (&self->answers);
  g_free (self);
}

const KpSubject kp_guest_counters_subject = { open_subject, feed, mark, close_subject };
