#include "host/sampler/drain.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "src/base/compare.h"
#include "src/base/fd.h"
#include "src/base/hash.h"
#include "src/base/time.h"

#define MAX_QUEUED_BYTES (64 << 20)
#define ITEMS_PER_CLOCK_READ 16
#define POLL_MS 100
#define DRAIN_NICENESS (-10)

/* A record gets its time a little before it shows in its ring. */
#define REORDER_NS (20 * KP_NS_PER_MS)

typedef struct {
  KpPerfRecord *record;
  KpPerfRecord *snapshot;
  const KpStream *stream;
  gsize size;
} Item;

struct _KpDrain {
  GPtrArray *rings;
  const KpArch *arch;
  const KpStackTops *tops;
  GThread *thread;
  int stop_fd;

  GMutex lock; /* Guards the fields down to the next gap. */
  GHashTable *streams_by_id;
  GArray *incoming;
  gsize queued_bytes;
  guint64 watermark_ns;
  guint64 n_breaks;
  guint64 n_ring_losses;

  Item *snapshots; /* The drain thread's: for each ring, one that waits for its sample. */
  Item *snapshot;  /* That of the ring being drained. */
  GArray *sorted;  /* The reader's. */
};

static void
item_clear (Item *item)
{
  g_free (item->record);
  g_free (item->snapshot);
  *item = (Item){ 0 };
}

static void
enqueue (KpDrain *self, KpStream *stream, KpPerfRecord *record)
{
  Item item = { .stream = stream };

  /* Side-band records are small, and every later sample depends on them. */
  if (self->queued_bytes > MAX_QUEUED_BYTES && record->type == PERF_RECORD_SAMPLE) {
    stream->n_dropped++;
    return;
  }
  if (record->type == PERF_RECORD_SAMPLE)
    kp_stack_tops_trim (self->tops, self->arch, record);
  item.record = kp_perf_record_copy (record, &item.size);
  if (self->snapshot->record != NULL && self->snapshot->record->tid == record->tid) {
    item.snapshot = g_steal_pointer (&self->snapshot->record);
    item.size += self->snapshot->size;
  }
  self->queued_bytes += item.size;
  g_array_append_val (self->incoming, item);
}

static void
take_record (gpointer data, KpCursor bytes)
{
  static const struct perf_event_attr identified = { .sample_type = PERF_SAMPLE_IDENTIFIER,
                                                     .sample_id_all = 1 };
  KpDrain *self = data;
  KpStream *stream = NULL;
  KpPerfRecord record;
  guint64 id;

  if (kp_perf_record_get_id (bytes, &identified, &id))
    stream = g_hash_table_lookup (self->streams_by_id, &id);
  if (stream == NULL || !kp_perf_record_parse (bytes, &stream->attr, &record, NULL))
    return;

  if (record.type == PERF_RECORD_LOST)
    self->n_ring_losses += record.n_lost;
  else if (stream->func != NULL)
    enqueue (self, stream, &record);

  /* A snapshot belongs to the very next record on its CPU, or to none. */
  item_clear (self->snapshot);
  if (record.type == PERF_RECORD_SAMPLE && stream->func == NULL)
    self->snapshot->record = kp_perf_record_copy (&record, &self->snapshot->size);
}

static void
drain_rings (KpDrain *self, guint64 watermark_ns)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  for (guint i = 0; i < self->rings->len; i++) {
    self->snapshot = &self->snapshots[i];
    if (!kp_ring_drain (g_ptr_array_index (self->rings, i), take_record, self))
      self->n_breaks++;
  }
  self->watermark_ns = watermark_ns;
}

static gpointer
drain_until_stopped (gpointer data)
{
  KpDrain *self = data;
  g_autofree struct pollfd *fds = g_new (struct pollfd, self->rings->len + 1);

  /* The hosts that need profiling are the overloaded ones. Without privileges this does nothing. */
  setpriority (PRIO_PROCESS, gettid (), DRAIN_NICENESS);

  fds[0] = (struct pollfd){ self->stop_fd, POLLIN };
  for (guint i = 0; i < self->rings->len; i++)
    fds[i + 1] = (struct pollfd){ kp_ring_get_fd (g_ptr_array_index (self->rings, i)), POLLIN };
  while (fds[0].revents == 0) {
    poll (fds, self->rings->len + 1, POLL_MS);
    drain_rings (self, kp_now_ns () - REORDER_NS);
  }
  drain_rings (self, G_MAXUINT64);
  return NULL;
}

KpDrain *
kp_drain_new (GPtrArray *rings, const KpArch *arch, const KpStackTops *tops)
{
  KpDrain *self = g_new0 (KpDrain, 1);

  self->rings = rings;
  self->arch = arch;
  self->tops = tops;
  self->stop_fd = eventfd (0, EFD_CLOEXEC);
  g_mutex_init (&self->lock);
  self->streams_by_id = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL);
  self->incoming = g_array_new (FALSE, FALSE, sizeof (Item));
  self->sorted = g_array_new (FALSE, FALSE, sizeof (Item));
  g_array_set_clear_func (self->sorted, (GDestroyNotify) item_clear);
  self->snapshots = g_new0 (Item, rings->len);
  self->thread = g_thread_new ("drain", drain_until_stopped, self);
  return self;
}

void
kp_drain_stop (KpDrain *self)
{
  if (self->thread == NULL)
    return;
  eventfd_write (self->stop_fd, 1);
  g_thread_join (g_steal_pointer (&self->thread));
}

/* Returns: the time up to which nothing more will come. */
static guint64
collect (KpDrain *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  g_array_append_vals (self->sorted, self->incoming->data, self->incoming->len);
  g_array_set_size (self->incoming, 0);
  return self->watermark_ns;
}

void
kp_drain_free (KpDrain *self)
{
  if (self == NULL)
    return;
  kp_drain_stop (self);
  collect (self);
  for (guint i = 0; i < self->rings->len; i++)
    item_clear (&self->snapshots[i]);
  g_free (self->snapshots);
  g_array_unref (self->sorted);
  g_array_unref (self->incoming);
  g_hash_table_unref (self->streams_by_id);
  g_mutex_clear (&self->lock);
  kp_clear_fd (&self->stop_fd);
  g_free (self);
}

void
kp_drain_route (KpDrain *self, guint64 id, KpStream *stream)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  g_hash_table_insert (self->streams_by_id, g_memdup2 (&id, sizeof id), stream);
}

static int
compare_items (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const Item *) right)->record->time_ns,
                             ((const Item *) left)->record->time_ns);
}

guint64
kp_drain_deliver (KpDrain *self, guint64 deadline_ns)
{
  guint64 watermark_ns = collect (self);
  gsize freed_bytes = 0;
  guint n_delivered = 0;

  g_array_sort (self->sorted, compare_items);
  for (; n_delivered < self->sorted->len; n_delivered++) {
    const Item *item = &g_array_index (self->sorted, Item, n_delivered);

    if (n_delivered % ITEMS_PER_CLOCK_READ == 0 && kp_now_ns () > deadline_ns)
      watermark_ns = MIN (watermark_ns, item->record->time_ns - 1);
    if (item->record->time_ns > watermark_ns)
      break;
    item->stream->func (item->stream->data, item->record, item->snapshot);
    freed_bytes += item->size;
  }
  g_array_remove_range (self->sorted, 0, n_delivered);

  g_mutex_lock (&self->lock);
  self->queued_bytes -= freed_bytes;
  g_mutex_unlock (&self->lock);
  return watermark_ns;
}

guint64
kp_drain_count_lost (KpDrain *self, const KpStream *stream)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  if (stream == NULL)
    return self->n_ring_losses;
  /* What followed a broken record is not known, and so is counted as one tick. */
  return stream->n_dropped + (stream->attr.config == PERF_COUNT_SW_CPU_CLOCK ? self->n_breaks : 0);
}
