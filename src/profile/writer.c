#include "src/profile/writer.h"

#include <errno.h>
#include <string.h>

#include "src/base/encode.h"
#include "src/base/file.h"
#include "src/base/time.h"
#include "src/profile/chunk.h"
#include "src/profile/format.h"

/* A guest can make up new frames without end, so a run also ends when its table is this large. */
#define MAX_RUN_FRAMES (1 << 18)
#define MAX_RUN_STACKS (1 << 20)
#define MAX_RUN_TEXT_SIZE (32 << 20)

typedef struct {
  guint32 tid;
  KpRole role;
  char name[];
} NotedThread;

struct _KpWriter {
  int fd;
  gboolean wrote_header;
  GByteArray *record;   /* The body of the record being built. */
  GByteArray *standing; /* Facts and gaps, which every run repeats. */

  guint64 run;
  guint64 run_start_ns;
  KpStackTable *stacks;
  guint n_written_frames;
  guint n_written_stacks;
  gsize written_text_size;

  guint64 chunk_start_ns;
  guint64 last_event_ns;
  GByteArray *records;
  gsize new_text_size;       /* Of the frames that are yet to be written. */
  GHashTable *noted_threads; /* Id to the NotedThread of its last record in this chunk. */
};

static void
start_run (KpWriter *self)
{
  kp_stack_table_free (self->stacks);
  self->stacks = kp_stack_table_new ();
  self->n_written_frames = 0;
  self->n_written_stacks = 1;
  self->written_text_size = 0;
  self->run++;
  self->run_start_ns = self->chunk_start_ns;
  g_byte_array_append (self->records, self->standing->data, self->standing->len);
}

KpWriter *
kp_writer_new (int fd)
{
  KpWriter *self = g_new0 (KpWriter, 1);

  self->fd = fd;
  self->record = g_byte_array_new ();
  self->standing = g_byte_array_new ();
  self->records = g_byte_array_new ();
  self->noted_threads = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  start_run (self);
  return self;
}

void
kp_writer_free (KpWriter *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->noted_threads);
  g_byte_array_unref (self->records);
  g_byte_array_unref (self->standing);
  g_byte_array_unref (self->record);
  kp_stack_table_free (self->stacks);
  g_free (self);
}

static GByteArray *
begin_record (KpWriter *self)
{
  return g_byte_array_set_size (self->record, 0);
}

static void
end_record (const KpWriter *self, KpRecordType type, GByteArray *out)
{
  kp_encode_varints (out, (const guint64[]){ type, self->record->len }, 2);
  g_byte_array_append (out, self->record->data, self->record->len);
}

void
kp_writer_set_fact (KpWriter *self, const char *key, const char *format, ...)
{
  GByteArray *record = begin_record (self);
  g_autofree char *value = NULL;
  va_list args;

  va_start (args, format);
  value = g_strdup_vprintf (format, args);
  va_end (args);

  kp_encode_string (record, key);
  kp_encode_string (record, value);
  end_record (self, KP_RECORD_FACT, self->records);
  end_record (self, KP_RECORD_FACT, self->standing);
}

void
kp_writer_set_gap (KpWriter *self, const KpGap *gap)
{
  GByteArray *record = begin_record (self);

  kp_encode_string (record, gap->id);
  kp_encode_string (record, gap->summary);
  kp_encode_string (record, gap->remedy);
  end_record (self, KP_RECORD_GAP, self->records);
  end_record (self, KP_RECORD_GAP, self->standing);
}

void
kp_writer_set_thread (KpWriter *self, const KpThread *thread)
{
  NotedThread *noted = g_hash_table_lookup (self->noted_threads, GUINT_TO_POINTER (thread->id));
  GByteArray *record;
  gsize name_size;

  if (noted != NULL && noted->tid == thread->tid && noted->role == thread->role &&
      g_strcmp0 (noted->name, thread->name) == 0)
    return;
  record = begin_record (self);
  kp_encode_varint (record, thread->id);
  kp_encode_varint (record, thread->tid);
  kp_encode_varint (record, thread->role);
  kp_encode_string (record, thread->name);
  end_record (self, KP_RECORD_THREAD, self->records);

  name_size = strlen (thread->name) + 1;
  noted = g_malloc (sizeof *noted + name_size);
  *noted = (NotedThread){ thread->tid, thread->role };
  memcpy (noted->name, thread->name, name_size);
  g_hash_table_insert (self->noted_threads, GUINT_TO_POINTER (thread->id), noted);
}

KpStackId
kp_writer_add_stack (KpWriter *self, const KpFrame *frames, guint n_frames)
{
  const guint n_known = kp_stack_table_count_frames (self->stacks);
  const KpStackId stack = kp_stack_table_add (self->stacks, frames, n_frames);

  for (KpFrameId id = n_known; id < kp_stack_table_count_frames (self->stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (self->stacks, id);
    const char *texts[] = { frame->name, frame->mapping.path, frame->mapping.build_id,
                            frame->mapping.section };

    for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
      self->new_text_size += texts[i] != NULL ? strlen (texts[i]) : 0;
  }
  return stack;
}

/* Zigzag coding, since an event that waited for the guest reader may come after later ones. */
static guint64
subtract (guint64 to, guint64 from)
{
  return to >= from ? 2 * (to - from) : 2 * (from - to) - 1;
}

void
kp_writer_add_event (KpWriter *self, const KpThread *thread, const KpEvent *event)
{
  const guint64 numbers[] = { event->kind,
                              thread->id,
                              event->cpu,
                              event->flags,
                              event->count,
                              event->span_ns,
                              subtract (event->weight_ns, event->span_ns),
                              event->stack,
                              subtract (event->time_ns, self->last_event_ns) };
  GByteArray *record;

  kp_writer_set_thread (self, thread);
  record = begin_record (self);
  kp_encode_varints (record, numbers, G_N_ELEMENTS (numbers));
  if (event->kind == KP_EVENT_IO) {
    kp_encode_varint (record, event->request.disk);
    kp_encode_varint (record, event->request.op);
    kp_encode_varint (record, event->request.offset);
  }
  end_record (self, KP_RECORD_EVENT, self->records);
  self->last_event_ns = event->time_ns;
}

void
kp_writer_add_tally (KpWriter *self, const KpThread *thread, const KpTallyKey *key,
                     const KpHistogram *gain)
{
  guint first = 0;
  guint end = KP_HISTOGRAM_BUCKETS;
  GByteArray *record;

  while (end > 0 && gain->buckets[end - 1] == 0)
    end--;
  while (first < end && gain->buckets[first] == 0)
    first++;

  if (thread != NULL)
    kp_writer_set_thread (self, thread);
  record = begin_record (self);
  kp_encode_string (record, key->name);
  kp_encode_string (record, key->subject);
  kp_encode_varint (record, key->code);
  kp_encode_varint (record, thread != NULL ? thread->id : 0);
  kp_encode_varint (record, key->stack);
  kp_encode_varint (record, gain->count);
  kp_encode_varint (record, gain->sum);
  kp_encode_varint (record, first);
  kp_encode_varint (record, end - first);
  for (guint i = first; i < end; i++)
    kp_encode_varint (record, gain->buckets[i]);
  end_record (self, KP_RECORD_TALLY, self->records);
}

void
kp_writer_add_lost (KpWriter *self, const char *source, guint64 count)
{
  kp_writer_add_tally (self, NULL, &(KpTallyKey){ .name = KP_TALLY_LOST, .subject = source },
                       &(KpHistogram){ .count = count });
}

gboolean
kp_writer_is_full (const KpWriter *self)
{
  return self->records->len + self->new_text_size > KP_CHUNK_MAX_SIZE / 8 ||
         kp_stack_table_count_frames (self->stacks) - self->n_written_frames > 1 << 14 ||
         kp_stack_table_count_stacks (self->stacks) - self->n_written_stacks > 1 << 20;
}

static void
encode_span (KpWriter *self, guint64 end_ns, GByteArray *out)
{
  GByteArray *record = begin_record (self);

  kp_encode_varint (record, self->run);
  kp_encode_varint (record, self->chunk_start_ns);
  kp_encode_varint (record, end_ns);
  kp_encode_varint (record, self->n_written_frames);
  kp_encode_varint (record, self->n_written_stacks);
  end_record (self, KP_RECORD_SPAN, out);
}

static void
encode_new_frames (KpWriter *self, GByteArray *out)
{
  while (self->n_written_frames < kp_stack_table_count_frames (self->stacks)) {
    const KpFrame *frame = kp_stack_table_get_frame (self->stacks, self->n_written_frames++);
    GByteArray *record = begin_record (self);

    kp_encode_varint (record, frame->kind);
    kp_encode_varint (record, frame->layer);
    kp_encode_varint (record, frame->mapping.boot);
    kp_encode_varint (record, frame->offset);
    kp_encode_varint (record, frame->function_offset);
    kp_encode_string (record, frame->mapping.path);
    kp_encode_string (record, frame->mapping.build_id);
    kp_encode_string (record, frame->mapping.section);
    kp_encode_string (record, frame->name);
    end_record (self, KP_RECORD_FRAME, out);
  }
}

static void
encode_new_stacks (KpWriter *self, GByteArray *out)
{
  while (self->n_written_stacks < kp_stack_table_count_stacks (self->stacks)) {
    const KpStackId stack = self->n_written_stacks++;
    GByteArray *record = begin_record (self);

    kp_encode_varint (record, stack - kp_stack_table_get_caller (self->stacks, stack));
    kp_encode_varint (record, kp_stack_table_get_leaf (self->stacks, stack));
    end_record (self, KP_RECORD_STACK, out);
  }
}

/* A guest can choose names that pack so well that a reader would refuse the file, and the host's
 * side with it. */
static void
add_ballast (GByteArray *file, gsize unpacked_size)
{
  g_autoptr (GByteArray) noise = g_byte_array_new ();

  while (file->len + noise->len <= unpacked_size / KP_FORMAT_MAX_PACKING_RATIO)
    kp_encode_u32 (noise, g_random_int ());
  if (noise->len > 0)
    kp_chunk_append (file, KP_CHUNK_BALLAST, 0, noise);
}

static gboolean
is_run_over (const KpWriter *self)
{
  /* The next chunk will last about a second, and must end within its run's minute. */
  return self->chunk_start_ns + KP_NS_PER_S >= self->run_start_ns + KP_FORMAT_RUN_NS ||
         self->n_written_frames > MAX_RUN_FRAMES || self->n_written_stacks > MAX_RUN_STACKS ||
         self->written_text_size > MAX_RUN_TEXT_SIZE;
}

gboolean
kp_writer_flush (KpWriter *self, guint64 time_ns, GError **error)
{
  g_autoptr (GByteArray) payload = g_byte_array_new ();
  g_autoptr (GByteArray) file = g_byte_array_new ();

  if (!self->wrote_header) {
    g_byte_array_append (file, (const guint8 *) KP_FORMAT_MAGIC, strlen (KP_FORMAT_MAGIC));
    kp_encode_u32 (file, KP_FORMAT_VERSION);
    self->wrote_header = TRUE;
  }
  time_ns = MAX (time_ns, self->chunk_start_ns);
  encode_span (self, time_ns, payload);
  encode_new_frames (self, payload);
  encode_new_stacks (self, payload);
  g_byte_array_append (payload, self->records->data, self->records->len);
  kp_chunk_append (file, KP_CHUNK_RECORDS, KP_CHUNK_REQUIRED, payload);
  add_ballast (file, payload->len);

  g_byte_array_set_size (self->records, 0);
  self->written_text_size += self->new_text_size;
  self->new_text_size = 0;
  g_hash_table_remove_all (self->noted_threads);
  self->chunk_start_ns = time_ns;
  self->last_event_ns = time_ns;
  if (is_run_over (self))
    start_run (self);
  return kp_file_write (self->fd, file->data, file->len) ||
         kp_fail (
             error, KP_ERROR_FAILED,
             "Can't write the profile: %s; it keeps what came before. Free some space, or give another file with -o",
             g_strerror (errno));
}

gboolean
kp_writer_finish (KpWriter *self, guint64 time_ns, GError **error)
{
  begin_record (self);
  end_record (self, KP_RECORD_END, self->records);
  return kp_writer_flush (self, time_ns, error);
}
