#include "src/record/answers.h"

#include "src/base/compare.h"
#include "src/profile/range.h"

#define MAX_UNANSWERED 100 /* A figure may be only so late. */

KpAnswers
kp_answers_new (const KpRecordContext *context)
{
  return (KpAnswers){ context, g_array_new (FALSE, FALSE, sizeof (KpSpan)) };
}

void
kp_answers_clear (KpAnswers *self)
{
  g_clear_pointer (&self->unanswered, g_array_unref);
}

void
kp_answers_mark (KpAnswers *self)
{
  const KpSpan chunk = { kp_record_elapsed_ns (self->context, self->context->from_ns),
                         kp_record_elapsed_ns (self->context, self->context->to_ns) };

  if (self->unanswered->len == MAX_UNANSWERED)
    g_array_remove_index (self->unanswered, 0);
  if (self->context->has_begun)
    g_array_append_val (self->unanswered, chunk);
}

guint64
kp_answers_measure (const KpAnswers *self, guint64 time_ns)
{
  guint64 unanswered_ns = 0;

  for (guint i = 0; i < self->unanswered->len; i++)
    unanswered_ns += kp_span_length (g_array_index (self->unanswered, KpSpan, i));
  return time_ns > self->context->to_ns + KP_NS_PER_S
             ? MAX (kp_excess (time_ns, self->answered_ns), unanswered_ns)
             : unanswered_ns;
}

GArray *
kp_answers_take (KpAnswers *self, guint64 time_ns)
{
  GArray *chunks = self->unanswered;

  *self = kp_answers_new (self->context);
  self->answered_ns = MAX (time_ns, 1);
  return chunks;
}

void
kp_answers_keep_last (KpAnswers *self)
{
  g_array_remove_range (self->unanswered, 0, MAX (self->unanswered->len, 1) - 1);
}

gboolean
kp_answers_choose (KpAnswers *self, guint64 time_ns, GArray **chunks, guint64 *read_ns)
{
  const guint64 own_ns = kp_answers_measure (self, time_ns);
  g_autoptr (GArray) own = kp_answers_take (self, time_ns);

  if (own->len > 0) {
    g_array_unref (*chunks);
    *chunks = g_steal_pointer (&own);
    *read_ns = own_ns;
    return TRUE;
  }
  if ((*chunks)->len > 0) {
    g_array_remove_range (*chunks, 0, (*chunks)->len - 1);
    *read_ns = kp_span_length (g_array_index (*chunks, KpSpan, 0));
  }
  return FALSE;
}

void
kp_answers_write_gain (const KpAnswers *self, const GArray *chunks, guint64 read_ns,
                       const KpTallyKey *key, const KpHistogram *gain)
{
  guint64 done_ns = 0, n_given = 0, given = 0;

  for (guint i = 0; i < chunks->len; i++) {
    const KpSpan chunk = g_array_index (chunks, KpSpan, i);

    done_ns += kp_span_length (chunk);
    kp_writer_add_late_tally (
        self->context->writer, NULL, key,
        &(KpHistogram){ kp_take_gain (kp_pro_rata (gain->count, done_ns, read_ns), &n_given),
                        kp_take_gain (kp_pro_rata (gain->sum, done_ns, read_ns), &given) },
        chunk.from_ns, chunk.to_ns);
  }
}
