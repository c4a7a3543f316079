/* A guest's reader answers a moment after each mark, or later. This keeps the chunks that have had
 * no answer yet, for which its figures are then written late. */
#pragma once

#include "src/record/subject.h"

typedef struct {
  const KpRecordContext *context;
  GArray *unanswered;  /* KpSpan, from the start of the recording. */
  guint64 answered_ns; /* 0 until the first answer. */
} KpAnswers;

KpAnswers kp_answers_new (const KpRecordContext *context);
void kp_answers_clear (KpAnswers *self);

void kp_answers_mark (KpAnswers *self);

/* Returns: the time over which an answer at @time_ns has made its gains. It is more than those
 * chunks if it comes long after the end, and 0 if there are none. */
guint64 kp_answers_measure (const KpAnswers *self, guint64 time_ns);

/* Returns: (transfer full): those chunks, which have now had their answer. */
GArray *kp_answers_take (KpAnswers *self, guint64 time_ns);

/* Forgets all those chunks but the latest. */
void kp_answers_keep_last (KpAnswers *self);

/* Takes an answer whose gains go to @chunks, an array of KpSpan, and were made over @read_ns. One
 * with no chunks of its own gets the last of those that they had.
 * Returns: whether it has its own. */
gboolean kp_answers_choose (KpAnswers *self, guint64 time_ns, GArray **chunks, guint64 *read_ns);

/* Shares @gain's count and sum out among those. */
void kp_answers_write_gain (const KpAnswers *self, const GArray *chunks, guint64 read_ns,
                            const KpTallyKey *key, const KpHistogram *gain);
