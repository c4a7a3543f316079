#include "src/record/answers.h"

#include "src/base/compare.h"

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
