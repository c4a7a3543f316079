#include "src/perfdata/latecomers.h"

/* Any further ones stay where they are. */
#define MAX_SIZE (256 << 20)

struct _KpPerfLatecomers {
  GPtrArray *records;
  gsize size;
  gboolean were_replayed;
  guint n_passed; /* In the second reading. */
};

KpPerfLatecomers *
kp_perf_latecomers_new (void)
{
  KpPerfLatecomers *self = g_new (KpPerfLatecomers, 1);

  *self = (KpPerfLatecomers){ g_ptr_array_new_with_free_func (g_free) };
  return self;
}

void
kp_perf_latecomers_free (KpPerfLatecomers *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->records);
  g_free (self);
}

static gboolean
is_made_up (const KpPerfEvent *event, const KpPerfRecord *record)
{
  return record->time_ns == 0 && event->attr.sample_id_all &&
         (event->attr.sample_type & PERF_SAMPLE_TIME) != 0 &&
         (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2 ||
          record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_FORK ||
          record->type == PERF_RECORD_KSYMBOL);
}

gboolean
kp_perf_latecomers_note (KpPerfLatecomers *self, const KpPerfEvent *event,
                         const KpPerfRecord *record)
{
  gsize size;

  if (!is_made_up (event, record))
    return FALSE;
  if (self->were_replayed)
    return self->n_passed++ < self->records->len;
  if (self->size < MAX_SIZE) {
    g_ptr_array_add (self->records, kp_perf_record_copy (record, &size));
    self->size += size;
  }
  return FALSE;
}

gboolean
kp_perf_latecomers_are_any (const KpPerfLatecomers *self)
{
  return self->records->len > 0;
}

void
kp_perf_latecomers_replay (KpPerfLatecomers *self, const KpPerfEvent *event, KpPerfRecordFunc take,
                           gpointer data)
{
  self->were_replayed = TRUE;
  for (guint i = 0; i < self->records->len; i++)
    take (data, event, g_ptr_array_index (self->records, i));
}
