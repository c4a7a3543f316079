/* For a subject whose figures are plain running counts: each one's gain is a tally. */
#include "src/record/subject.h"

typedef struct {
  char *name;
  char *label;
  KpCountRow row;
  KpCountRow paid;
} Count;

typedef struct {
  KpRecordContext *context;
  GArray *counts;
} Counts;

static void
count_clear (gpointer count)
{
  g_free (((Count *) count)->name);
  g_free (((Count *) count)->label);
}

static gpointer
open_subject (KpRecordContext *context)
{
  const Counts self = { context, g_array_new (FALSE, FALSE, sizeof (Count)) };

  g_array_set_clear_func (self.counts, count_clear);
  return g_memdup2 (&self, sizeof self);
}

static void
feed (gpointer data, const KpInput *input)
{
  const char *name = kp_input_get_text (input, 0), *label = kp_input_get_text (input, 1);
  const Counts *self = data;
  KpCountRow row;

  kp_input_read_row (input, &row, sizeof row);
  for (guint i = 0; i < self->counts->len; i++) {
    Count *count = &g_array_index (self->counts, Count, i);

    if (count->row.code == row.code && g_str_equal (count->name, name) &&
        g_str_equal (count->label, label)) {
      count->row = row;
      return;
    }
  }
  g_array_append_vals (self->counts, &(Count){ g_strdup (name), g_strdup (label), row, row }, 1);
}

static void
mark (gpointer data)
{
  const Counts *self = data;

  for (guint i = 0; i < self->counts->len; i++) {
    Count *count = &g_array_index (self->counts, Count, i);
    const KpHistogram gain = { kp_take_gain (count->row.count, &count->paid.count),
                               kp_take_gain (count->row.sum, &count->paid.sum) };

    if (self->context->has_begun && gain.count + gain.sum > 0)
      kp_writer_add_tally (self->context->writer, NULL,
                           &(KpTallyKey){ count->name, count->label, count->row.code }, &gain);
  }
}

static void
close_subject (gpointer self)
{
  g_array_unref (((Counts *) self)->counts);
  g_free (self);
}

const KpSubject kp_counts_subject = { open_subject, feed, mark, close_subject };
