/* Where the guest's tasks waited. An answer says how many were in each place on average, and that
 * holds for the chunks that have had none yet. A stack is kept for as long as answers have it. */
#include "src/profile/facts.h"
#include "src/profile/range.h"
#include "src/record/answers.h"

/* Of one answer. Scaled samples may overshoot the tasks that there can be. */
#define MAX_TASKS ((guint64) KP_WHOLE_TASK << 18)
#define MAX_SAMPLES (1u << 20)

typedef struct {
  KpRecordContext *context;
  KpAnswers answers;
  gboolean has_told;

  /* The latest answer's. */
  GArray *chunks;
  guint64 tasks_left;
  GHashTable *stacks;         /* KpStack, by site. */
  GHashTable *earlier_stacks; /* Those of the answer before it. */
} GuestWaits;

static GHashTable *
make_table (void)
{
  return g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) kp_stack_unref);
}

static gpointer
open_subject (KpRecordContext *context)
{
  return g_memdup2 (&(GuestWaits){ context, kp_answers_new (context),
                                   .chunks = g_array_new (FALSE, FALSE, sizeof (KpSpan)),
                                   .stacks = make_table (), .earlier_stacks = make_table () },
                    sizeof (GuestWaits));
}

static void
take_answer (GuestWaits *self, const KpInput *input)
{
  KpWriter *writer = self->context->writer;
  KpCountRow rounds;

  kp_input_read_row (input, &rounds, sizeof rounds);
  g_array_unref (self->chunks);
  self->chunks = kp_answers_take (&self->answers, input->time_ns);
  self->tasks_left = MAX_TASKS;
  g_hash_table_unref (self->earlier_stacks);
  self->earlier_stacks = self->stacks;
  self->stacks = make_table ();
  if (rounds.count == 0)
    g_array_set_size (self->chunks, 0);

  for (guint i = 0; i < self->chunks->len; i++) {
    const KpSpan chunk = g_array_index (self->chunks, KpSpan, i);

    kp_writer_add_late_tally (
        writer, NULL, &(KpTallyKey){ KP_TALLY_GUEST_SURVEYED, KP_SURVEYED_TASKS },
        &(KpHistogram){ i == 0 ? MIN (rounds.count, MAX_SAMPLES) : 0, kp_span_length (chunk) },
        chunk.from_ns, chunk.to_ns);
  }
  if (self->chunks->len > 0 && !self->has_told)
    kp_writer_set_fact (writer, KP_FACT_GUEST_WAITS, "sampled");
  self->has_told |= self->chunks->len > 0;
}

/* Returns: (transfer none) */
static KpStack *
find_stack (const GuestWaits *self, const KpInput *input, guint64 site)
{
  gpointer key = GSIZE_TO_POINTER (site);
  KpStack *stack = g_hash_table_lookup (self->stacks, key);

  if (stack != NULL)
    return stack;
  if (!g_hash_table_steal_extended (self->earlier_stacks, key, NULL, (gpointer *) &stack))
    stack = input->n_frames > 0 ? kp_stacks_take (self->context->stacks, input)
                                : kp_stacks_make_blank (self->context->stacks, FALSE);
  g_hash_table_insert (self->stacks, key, stack);
  return stack;
}

static void
take_wait (GuestWaits *self, const KpInput *input)
{
  KpGuestWaitRow row;
  KpStack *stack;

  kp_input_read_row (input, &row, sizeof row);
  stack = find_stack (self, input, row.site);
  row.tasks = MIN (row.tasks, self->tasks_left);
  self->tasks_left -= row.tasks;
  for (guint i = 0; i < self->chunks->len && row.tasks > 0; i++) {
    const KpSpan chunk = g_array_index (self->chunks, KpSpan, i);

    kp_stack_add_event (stack, NULL,
                        &(KpEvent){ chunk.from_ns, kp_span_length (chunk),
                                    kp_pro_rata (kp_span_length (chunk), row.tasks, KP_WHOLE_TASK),
                                    i == 0 ? MIN (row.n_samples, MAX_SAMPLES) : 0,
                                    .kind = KP_EVENT_GUEST_WAIT, .flags = row.flags,
                                    .lock = row.lock & G_MAXINT32 });
  }
}

static void
feed (gpointer self, const KpInput *input)
{
  (input->form == KP_GUEST_WAITS_ANSWER ? take_answer : take_wait) (self, input);
}

static void
mark (gpointer self)
{
  kp_answers_mark (&((GuestWaits *) self)->answers);
}

static void
close_subject (gpointer data)
{
  GuestWaits *self = data;

  g_hash_table_unref (self->earlier_stacks);
  g_hash_table_unref (self->stacks);
  g_array_unref (self->chunks);
  kp_answers_clear (&self->answers);
  g_free (self);
}

const KpSubject kp_guest_waits_subject = { open_subject, feed, mark, close_subject };
