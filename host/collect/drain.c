#include "host/collect/drain.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "src/base/compare.h"
#include "src/base/fd.h"
#include "src/base/hash.h"
#include "src/base/time.h"
#include "src/profile/roles.h"

#define MAX_QUEUED_BYTES (64 << 20)
#define ITEMS_PER_CLOCK_READ 16
#define POLL_MS 100
#define DRAIN_NICENESS (-10)

/* A record gets its time a little before it shows in its ring. */
#define REORDER_NS (20 * KP_NS_PER_MS)

typedef struct {
  guint64 time_ns; /* The record's, which spares sorting a look at each. */
  KpPerfRecord *record;
  KpPerfRecord *snapshot;
  const KpStream *stream;
  guint slot;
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
  GHashTable *slots_by_pid;
  guint strangers_slot;
  GArray *incoming;
  gsize queued_bytes;
  gsize *bytes_by_slot;
  guint64 watermark_ns;
  guint64 n_breaks;
  guint64 n_ring_losses;
  Item *snapshots; /* For each ring, one that waits for its sample. */
  Item *snapshot;  /* That of the ring being drained. */

  GArray *sorted;
};

static void
item_clear (Item *item)
{
  g_free (item->record);
  g_free (item->snapshot);
  *item = (Item){ 0 };
}

static guint
find_slot (const KpDrain *self, guint32 pid)
{
  gpointer slot = GUINT_TO_POINTER (self->strangers_slot);

  g_hash_table_lookup_extended (self->slots_by_pid, GUINT_TO_POINTER (pid), NULL, &slot);
  return GPOINTER_TO_UINT (slot);
}

/* Any VM may fill the first half of the queue, and the second is shared out evenly. */
static gboolean
has_room (const KpDrain *self, guint slot)
{
  const gsize share = MAX_QUEUED_BYTES / 2 / MAX (g_hash_table_size (self->slots_by_pid), 1);

  return self->queued_bytes < MAX_QUEUED_BYTES / 2 || self->bytes_by_slot[slot] < share;
}

static void
enqueue (KpDrain *self, KpStream *stream, KpPerfRecord *record)
{
  Item item = { record->time_ns, .stream = stream, .slot = find_slot (self, record->pid) };

  /* A stranger's name may show that it is a kernel thread which works for a VM. */
  if (item.slot == KP_NO_SLOT &&
      (record->type != PERF_RECORD_COMM || kp_role_find_owner (record->comm) == 0 ||
       self->queued_bytes > MAX_QUEUED_BYTES / 2))
    return;

  /* Side-band records are small, and every later sample depends on them. */
  if (record->type == PERF_RECORD_SAMPLE
          ? !has_room (self, item.slot)
          : self->queued_bytes > (gsize) 2 * MAX_QUEUED_BYTES && !has_room (self, item.slot)) {
    stream->n_dropped[item.slot]++;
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
  if (item.slot != KP_NO_SLOT)
    self->bytes_by_slot[item.slot] += item.size;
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

  if (record.type == PERF_RECORD_SAMPLE) {
    const guint room =
        stream->attr.sample_type & PERF_SAMPLE_STACK_USER ? stream->attr.sample_stack_user : 0;

    stream->n_samples++;
    stream->copied_size += kp_excess (bytes.size, room) + record.sample.user_stack.size;
  }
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
  self->watermark_ns = MAX (self->watermark_ns, watermark_ns);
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
  return NULL;
}

KpDrain *
kp_drain_new (GPtrArray *rings, const KpArch *arch, const KpStackTops *tops, guint n_slots,
              guint strangers_slot)
{
  KpDrain *self = g_new0 (KpDrain, 1);

  self->rings = rings;
  self->arch = arch;
  self->tops = tops;
  self->stop_fd = eventfd (0, EFD_CLOEXEC);
  g_mutex_init (&self->lock);
  self->streams_by_id = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL);
  self->slots_by_pid = g_hash_table_new (NULL, NULL);
  self->strangers_slot = strangers_slot;
  self->bytes_by_slot = g_new0 (gsize, n_slots);
  self->incoming = g_array_new (FALSE, FALSE, sizeof (Item));
  self->sorted = g_array_new (FALSE, FALSE, sizeof (Item));
  g_array_set_clear_func (self->sorted, (GDestroyNotify) item_clear);
  self->snapshots = g_new0 (Item, rings->len);
  self->thread = g_thread_new ("drain", drain_until_stopped, self);
  return self;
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
  eventfd_write (self->stop_fd, 1);
  g_thread_join (self->thread);
  collect (self);
  for (guint i = 0; i < self->rings->len; i++)
    item_clear (&self->snapshots[i]);
  g_free (self->snapshots);
  g_array_unref (self->sorted);
  g_array_unref (self->incoming);
  g_free (self->bytes_by_slot);
  g_hash_table_unref (self->slots_by_pid);
  g_hash_table_unref (self->streams_by_id);
  g_mutex_clear (&self->lock);
  kp_clear_fd (&self->stop_fd);
  g_free (self);
}

void
kp_drain_add_event (KpDrain *self, guint64 id, KpStream *stream)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  g_hash_table_insert (self->streams_by_id, g_memdup2 (&id, sizeof id), stream);
}

void
kp_drain_route (KpDrain *self, pid_t pid, guint slot)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  if (slot != KP_NO_SLOT)
    g_hash_table_insert (self->slots_by_pid, GINT_TO_POINTER (pid), GUINT_TO_POINTER (slot));
  else
    g_hash_table_remove (self->slots_by_pid, GINT_TO_POINTER (pid));
}

static int
compare_items (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const Item *) right)->time_ns, ((const Item *) left)->time_ns);
}

static void
free_delivered (KpDrain *self, guint n_delivered)
{
  g_mutex_lock (&self->lock);
  for (guint i = 0; i < n_delivered; i++) {
    const Item *item = &g_array_index (self->sorted, Item, i);

    self->queued_bytes -= item->size;
    if (item->slot != KP_NO_SLOT)
      self->bytes_by_slot[item->slot] -= item->size;
  }
  g_mutex_unlock (&self->lock);
  g_array_remove_range (self->sorted, 0, n_delivered);
}

void
kp_drain_deliver (KpDrain *self, gboolean is_urgent, guint64 deadline_ns)
{
  guint64 watermark_ns;
  guint n_delivered = 0;

  if (is_urgent)
    drain_rings (self, kp_now_ns ());
  watermark_ns = collect (self);
  g_array_sort (self->sorted, compare_items);
  for (; n_delivered < self->sorted->len; n_delivered++) {
    const Item *item = &g_array_index (self->sorted, Item, n_delivered);

    if (item->time_ns > watermark_ns ||
        ((n_delivered + 1) % ITEMS_PER_CLOCK_READ == 0 && kp_now_ns () > deadline_ns))
      break;
    item->stream->func (item->stream->data, item->record, item->snapshot);
  }
  free_delivered (self, n_delivered);
}

guint64
kp_drain_take_dropped (KpDrain *self, KpStream *stream, guint slot)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);
  const guint64 n_dropped = stream->n_dropped[slot];

  stream->n_dropped[slot] = 0;
  return n_dropped;
}

guint64
kp_drain_count_lost (KpDrain *self, gboolean with_losses)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return self->n_breaks + (with_losses ? self->n_ring_losses : 0);
}
