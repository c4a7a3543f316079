#include "src/record/recording.h"

#include "src/profile/facts.h"
#include "src/record/subject.h"

#define UNKNOWN_THREAD_NAME "(unknown thread)"

static const KpSubject *const subjects[KP_N_SUBJECTS] = {
  [KP_SUBJECT_CPU] = &kp_cpu_subject,
  [KP_SUBJECT_SCHEDULE] = &kp_schedule_subject,
  [KP_SUBJECT_WAITS] = &kp_waits_subject,
  [KP_SUBJECT_EXITS] = &kp_exits_subject,
  [KP_SUBJECT_RIVALS] = &kp_rivals_subject,
  [KP_SUBJECT_DISKS] = &kp_disks_subject,
  [KP_SUBJECT_LIMITS] = &kp_counts_subject,
  [KP_SUBJECT_MEMORY] = &kp_counts_subject,
  [KP_SUBJECT_GUEST_DISKS] = &kp_guest_disks_subject,
  [KP_SUBJECT_PAUSES] = &kp_counts_subject,
  [KP_SUBJECT_POLLS] = &kp_counts_subject,
  [KP_SUBJECT_COST] = &kp_counts_subject,
  [KP_SUBJECT_GUEST_COUNTERS] = &kp_guest_counters_subject,
  [KP_SUBJECT_GUEST_WAITS] = &kp_guest_waits_subject,
  [KP_SUBJECT_NET] = &kp_net_subject,
  [KP_SUBJECT_OVERHEAD] = &kp_counts_subject,
};

struct _KpRecording {
  KpRecordContext context;
  gpointer states[KP_N_SUBJECTS];
  GHashTable *lost; /* A label to its count since the last mark. */
  gboolean has_ended;
  GError *error;
};

KpRecording *
kp_recording_new (KpSink sink)
{
  KpRecording *self = g_new0 (KpRecording, 1);
  KpRecordContext *context = &self->context;

  context->writer = kp_writer_new (sink);
  context->stacks = kp_stacks_new (context->writer);
  context->threads = g_hash_table_new_full (NULL, NULL, NULL, g_rc_box_release);
  self->lost = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (subjects[id] != NULL)
      self->states[id] = subjects[id]->open (context);
  kp_writer_set_fact (context->writer, KP_FACT_SUMS, "fitted");
  kp_writer_set_fact (context->writer, KP_FACT_QUEUE, "fitted");
  return self;
}

void
kp_recording_free (KpRecording *self)
{
  if (self == NULL)
    return;

  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (subjects[id] != NULL && subjects[id]->close != NULL)
      subjects[id]->close (self->states[id]);
  kp_stacks_free (self->context.stacks);
  g_hash_table_unref (self->context.threads);
  kp_writer_free (self->context.writer);
  g_hash_table_unref (self->lost);
  g_clear_error (&self->error);
  g_free (self);
}

KpLiveThread *
kp_record_get_thread (KpRecordContext *self, guint32 tid)
{
  KpLiveThread *live = g_hash_table_lookup (self->threads, GUINT_TO_POINTER (tid));

  if (live == NULL) {
    live = g_rc_box_new (KpLiveThread);
    *live = (KpLiveThread){ { ++self->n_threads, tid, KP_ROLE_OTHER, live->name },
                            UNKNOWN_THREAD_NAME };
    g_hash_table_insert (self->threads, GUINT_TO_POINTER (tid), live);
  }
  live->seen_ns = self->to_ns;
  return live;
}

static void
take_thread (KpRecordContext *context, const KpInput *input)
{
  KpLiveThread *live = kp_record_get_thread (context, input->tid);
  KpThreadRow row;

  kp_input_read_row (input, &row, sizeof row);
  if (live->serial != 0 && live->serial != row.serial) {
    g_hash_table_remove (context->threads, GUINT_TO_POINTER (input->tid));
    live = kp_record_get_thread (context, input->tid);
  }
  live->serial = row.serial;
  live->has_ended = row.has_ended != 0;
  live->thread.role = row.role < KP_N_ROLES ? (KpRole) row.role : KP_ROLE_OTHER;
  g_strlcpy (live->name, kp_input_get_text (input, 0), sizeof live->name);
  kp_writer_set_thread (context->writer, &live->thread);
}

static void
add_lost (KpRecording *self, const char *label, guint64 count)
{
  count += GPOINTER_TO_SIZE (g_hash_table_lookup (self->lost, label));
  g_hash_table_insert (self->lost, g_strdup (label), GSIZE_TO_POINTER (count));
}

static void
take_lost (KpRecording *self, const KpInput *input)
{
  KpCountRow row;

  kp_input_read_row (input, &row, sizeof row);
  add_lost (self, kp_input_get_text (input, 0), row.count);
}

static gboolean
write_lost (gpointer label, gpointer count, gpointer writer)
{
  kp_writer_add_lost (writer, label, GPOINTER_TO_SIZE (count));
  return TRUE;
}

static void
write_losses (KpRecording *self)
{
  const guint64 n_folded = kp_stacks_take_folded (self->context.stacks);

  if (n_folded > 0)
    add_lost (self, "guest-names", n_folded);
  g_hash_table_foreach_remove (self->lost, write_lost, self->context.writer);
}

/* Returns: whether it can be forgotten. */
static gboolean
rest_thread (gpointer tid, gpointer thread, gpointer context)
{
  KpLiveThread *live = thread;

  memset (live->spent_ns, 0, sizeof live->spent_ns);
  return (live->has_ended || live->serial == 0) && kp_record_is_stale (context, live->seen_ns);
}

static void
flush (KpRecording *self)
{
  const KpRecordContext *context = &self->context;

  kp_writer_flush (context->writer, kp_record_elapsed_ns (context, context->to_ns), &self->error);
}

static void
take_mark (KpRecording *self, guint64 time_ns)
{
  KpRecordContext *context = &self->context;

  if (!context->has_begun)
    context->start_ns = context->to_ns = time_ns;
  else if (time_ns <= context->to_ns)
    return;
  context->from_ns = context->to_ns;
  context->to_ns = time_ns;

  kp_stacks_begin_mark (context->stacks, kp_record_elapsed_ns (context, time_ns));
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (subjects[id] != NULL && subjects[id]->mark != NULL)
      subjects[id]->mark (self->states[id]);
  kp_stacks_end_mark (context->stacks);
  g_hash_table_foreach_remove (context->threads, rest_thread, context);

  if (context->has_begun) {
    write_losses (self);
    flush (self);
  }
  context->has_begun = TRUE;
}

static void
take_end (KpRecording *self)
{
  const KpRecordContext *context = &self->context;

  while (kp_stacks_settle_oldest (context->stacks) && self->error == NULL)
    if (kp_writer_is_full (context->writer))
      flush (self);
  write_losses (self);
  if (self->error == NULL)
    kp_writer_finish (context->writer, kp_record_elapsed_ns (context, context->to_ns),
                      &self->error);
  self->has_ended = TRUE;
}

void
kp_recording_feed (KpRecording *self, const KpInput *input)
{
  KpRecordContext *context = &self->context;

  if (self->has_ended || self->error != NULL)
    return;

  switch (input->kind) {
  case KP_INPUT_FACT:
    kp_writer_set_fact (context->writer, kp_input_get_text (input, 0), "%s",
                        kp_input_get_text (input, 1));
    break;
  case KP_INPUT_GAP:
    kp_writer_set_gap (context->writer,
                       &(KpGap){ kp_input_get_text (input, 0), kp_input_get_text (input, 1),
                                 kp_input_get_text (input, 2) });
    break;
  case KP_INPUT_LOST:
    take_lost (self, input);
    break;
  case KP_INPUT_THREAD:
    take_thread (context, input);
    break;
  case KP_INPUT_GUEST_STACK:
  case KP_INPUT_USER_STACK:
    kp_stacks_complete (context->stacks, input);
    break;
  case KP_INPUT_GUEST_NAME:
    if (input->n_frames == 1)
      kp_stacks_add_guest_name (context->stacks, input->frames);
    break;
  case KP_INPUT_SAMPLE:
  case KP_INPUT_COUNTERS:
    if (subjects[input->subject] != NULL && (context->has_begun || input->kind != KP_INPUT_SAMPLE))
      subjects[input->subject]->feed (self->states[input->subject], input);
    break;
  case KP_INPUT_MARK:
    take_mark (self, input->time_ns);
    return;
  default:
    take_end (self);
    return;
  }

  /* Such a chunk covers no time, as tallies are added only at marks. */
  if (kp_writer_is_full (context->writer))
    flush (self);
}

static void
take_input (gpointer self, const KpInput *input)
{
  kp_recording_feed (self, input);
}

KpFeed
kp_recording_get_feed (KpRecording *self)
{
  return (KpFeed){ take_input, self };
}

const GError *
kp_recording_get_error (const KpRecording *self)
{
  return self->error;
}
