#include "src/perfdata/stitcher.h"

#define MAX_HELD_SIZE (64 << 20)

typedef struct {
  const KpPerfEvent *event;
  KpPerfRecord *record;
} Held;

/* One stay of a thread in the kernel. */
typedef struct {
  KpPerfStitcher *stitcher;
  guint64 cookie;
  GArray *waiting;
  KpPerfRecord *chain; /* (nullable). It is kept, as a sample may yet come just after it. */
  gsize size;
} Stay;

struct _KpPerfStitcher {
  KpPerfRecordFunc take;
  gpointer data;
  GHashTable *stays; /* Each thread's latest. */
  gsize held_size;
};

static void
clear_held (gpointer data)
{
  g_free (((Held *) data)->record);
}

static void
stay_free (gpointer data)
{
  Stay *stay = data;

  stay->stitcher->held_size -= stay->size;
  g_array_unref (stay->waiting);
  g_free (stay->chain);
  g_free (stay);
}

KpPerfStitcher *
kp_perf_stitcher_new (KpPerfRecordFunc take, gpointer data)
{
  KpPerfStitcher *self = g_new (KpPerfStitcher, 1);

  *self = (KpPerfStitcher){ take, data, g_hash_table_new_full (NULL, NULL, NULL, stay_free) };
  return self;
}

void
kp_perf_stitcher_free (KpPerfStitcher *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->stays);
  g_free (self);
}

static void
release (Stay *stay)
{
  for (guint i = 0; i < stay->waiting->len; i++) {
    const Held *held = &g_array_index (stay->waiting, Held, i);

    if (stay->chain != NULL)
      held->record->sample.deferred_chain = stay->chain->sample.deferred_chain;
    stay->stitcher->take (stay->stitcher->data, held->event, held->record);
  }
  g_array_set_size (stay->waiting, 0);
}

static void
end_stay (KpPerfStitcher *self, guint32 tid)
{
  Stay *stay = g_hash_table_lookup (self->stays, GUINT_TO_POINTER (tid));

  if (stay != NULL)
    release (stay);
  g_hash_table_remove (self->stays, GUINT_TO_POINTER (tid));
}

static Stay *
get_stay (KpPerfStitcher *self, const KpPerfRecord *record)
{
  Stay *stay = g_hash_table_lookup (self->stays, GUINT_TO_POINTER (record->tid));

  if (stay != NULL && stay->cookie == record->sample.cookie)
    return stay;
  end_stay (self, record->tid);
  stay = g_new (Stay, 1);
  *stay = (Stay){ self, record->sample.cookie, g_array_new (FALSE, FALSE, sizeof (Held)) };
  g_array_set_clear_func (stay->waiting, clear_held);
  g_hash_table_insert (self->stays, GUINT_TO_POINTER (record->tid), stay);
  return stay;
}

static void
hold (KpPerfStitcher *self, const KpPerfEvent *event, const KpPerfRecord *record)
{
  Stay *stay = get_stay (self, record);
  gsize size = 0;

  if (record->type == PERF_RECORD_SAMPLE)
    g_array_append_vals (stay->waiting, &(Held){ event, kp_perf_record_copy (record, &size) }, 1);
  else if (stay->chain == NULL)
    stay->chain = kp_perf_record_copy (record, &size);
  stay->size += size;
  self->held_size += size;
  if (stay->chain != NULL)
    release (stay);
  if (self->held_size > MAX_HELD_SIZE)
    kp_perf_stitcher_finish (self);
}

void
kp_perf_stitcher_take (gpointer data, const KpPerfEvent *event, const KpPerfRecord *record)
{
  KpPerfStitcher *self = data;

  if (record->type == KP_PERF_RECORD_DEFERRED_CHAIN ||
      (record->type == PERF_RECORD_SAMPLE && record->sample.cookie != 0)) {
    hold (self, event, record);
    return;
  }
  /* After an exec, the chain that comes is the new program's, which made no such call. */
  if (record->type == PERF_RECORD_EXIT ||
      (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC)))
    end_stay (self, record->tid);
  self->take (self->data, event, record);
}

static gboolean
release_for_good (gpointer tid, gpointer stay, gpointer unused)
{
  release (stay);
  return TRUE;
}

void
kp_perf_stitcher_finish (KpPerfStitcher *self)
{
  g_hash_table_foreach_remove (self->stays, release_for_good, NULL);
}
