#include "kvm/probe/backlog.h"

#include <stdatomic.h>

#include "kvm/wire/messages.h"

#define MIB ((gsize) 1024 * 1024)
#define SHARED_SIZE (128 * MIB)
#define ASSURED_SIZE (1 * MIB)

#define MAX_BATCH_SIZE (MIB / 2)
#define MAX_BATCH_SAMPLES 1024

typedef struct {
  guint64 id;
  KpGuestSample sample; /* It owns its snapshot, until that is sent. */
} Entry;

struct _KpBacklog {
  GQueue sent;
  GQueue unsent;
  GQueue pressing; /* Unsent too. Counters and tasks must be read on time, so these go first. */
  gsize size;      /* Of the snapshots. */
};

static _Atomic gsize size_of_all;

KpBacklog *
kp_backlog_new (void)
{
  return g_new0 (KpBacklog, 1);
}

static void
drop_snapshot (KpBacklog *self, KpGuestSample *sample)
{
  self->size -= sample->snapshot_size;
  size_of_all -= sample->snapshot_size;
  g_free ((gpointer) sample->snapshot);
  sample->snapshot = NULL;
  sample->snapshot_size = 0;
}

void
kp_backlog_free (KpBacklog *self)
{
  KpGuestSample sample;

  while (self != NULL && kp_backlog_count (self) > 0)
    kp_backlog_pop (self, &sample);
  g_free (self);
}

gboolean
kp_backlog_add (KpBacklog *self, guint64 id, const KpGuestSample *sample)
{
  const gboolean has_room = self->size < ASSURED_SIZE || self->size + size_of_all < SHARED_SIZE;
  const gsize size = sample->snapshot != NULL && has_room ? sample->snapshot_size : 0;
  Entry *entry = g_new (Entry, 1);

  *entry = (Entry){ id, *sample };
  entry->sample.snapshot = g_memdup2 (sample->snapshot, size);
  entry->sample.snapshot_size = size;
  self->size += size;
  size_of_all += size;
  g_queue_push_tail (sample->kind != KP_SAMPLE_STACK && sample->kind != KP_SAMPLE_CENSUS
                         ? &self->pressing
                         : &self->unsent,
                     entry);
  return has_room || sample->snapshot == NULL;
}

guint
kp_backlog_count (const KpBacklog *self)
{
  return self->sent.length + self->unsent.length + self->pressing.length;
}

guint
kp_backlog_count_sent (const KpBacklog *self)
{
  return self->sent.length;
}

KpSampleKind
kp_backlog_peek_kind (const KpBacklog *self)
{
  return self->sent.head != NULL ? ((const Entry *) self->sent.head->data)->sample.kind
                                 : KP_SAMPLE_STACK;
}

static Entry *
pop_unsent (KpBacklog *self)
{
  return g_queue_pop_head (self->pressing.length > 0 ? &self->pressing : &self->unsent);
}

void
kp_backlog_send (KpBacklog *self, GByteArray *body)
{
  while (self->unsent.length + self->pressing.length > 0 && self->sent.length < MAX_BATCH_SAMPLES &&
         body->len < MAX_BATCH_SIZE) {
    Entry *entry = pop_unsent (self);

    kp_message_add_sample (body, &entry->sample);
    drop_snapshot (self, &entry->sample);
    g_queue_push_tail (&self->sent, entry);
  }
}

guint64
kp_backlog_pop (KpBacklog *self, KpGuestSample *sample)
{
  g_autofree Entry *entry =
      self->sent.length > 0 ? g_queue_pop_head (&self->sent) : pop_unsent (self);

  drop_snapshot (self, &entry->sample);
  *sample = entry->sample;
  return entry->id;
}
