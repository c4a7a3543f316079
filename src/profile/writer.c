#include "src/profile/writer.h"

#include <string.h>

#include "src/base/encode.h"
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
  KpSink sink;
  GRand *noise;
  gboolean wrote_header;
  GByteArray *record;  /* The body of the record being built. */
  GPtrArray *standing; /* The record of each fact and gap, which every run repeats. */
  GHashTable *standing_by_key;
  guint64 draft_id; /* Of the next event or tally; 0 if that is no draft. */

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
  for (guint i = 0; i < self->standing->len; i++) {
    const GByteArray *record = g_ptr_array_index (self->standing, i);

    g_byte_array_append (self->records, record->data, record->len);
  }
}

KpWriter *
kp_writer_new (KpSink sink)
{
  KpWriter *self = g_new0 (KpWriter, 1);

  self->sink = sink;
  self->noise = g_rand_new_with_seed (0);
  self->record = g_byte_array_new ();
  self->standing = g_ptr_array_new_with_free_func ((GDestroyNotify) g_byte_array_unref);
  self->standing_by_key = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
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
  g_hash_table_unref (self->standing_by_key);
  g_ptr_array_unref (self->standing);
  g_rand_free (self->noise);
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

/* It takes the place of an earlier one with the same @key. */
static void
end_standing_record (KpWriter *self, KpRecordType type, const char *key)
{
  g_autofree char *typed_key = g_strdup_printf ("%d %s", type, key);
  GByteArray *kept = g_hash_table_lookup (self->standing_by_key, typed_key);

  if (kept == NULL) {
    kept = g_byte_array_new ();
    g_ptr_array_add (self->standing, kept);
    g_hash_table_insert (self->standing_by_key, g_steal_pointer (&typed_key), kept);
  }
  end_record (self, type, g_byte_array_set_size (kept, 0));
  end_record (self, type, self->records);
}

static GByteArray *
begin_measurement (KpWriter *self, KpRecordType type)
{
  if (self->draft_id == 0)
    return begin_record (self);
  kp_encode_varints (begin_record (self), (const guint64[]){ self->draft_id, type }, 2);
  return self->record;
}

static void
end_measurement (KpWriter *self, KpRecordType type)
{
  end_record (self, self->draft_id != 0 ? KP_RECORD_DRAFT : type, self->records);
  self->draft_id = 0;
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
  end_standing_record (self, KP_RECORD_FACT, key);
}

void
kp_writer_set_gap (KpWriter *self, const KpGap *gap)
{
  GByteArray *record = begin_record (self);

  kp_encode_string (record, gap->id);
  kp_encode_string (record, gap->summary);
  kp_encode_string (record, gap->remedy);
  end_standing_record (self, KP_RECORD_GAP, gap->id);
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
  const gboolean is_draft = self->draft_id != 0;
  const guint64 numbers[] = { event->kind,
                              thread != NULL ? thread->id : 0,
                              event->cpu,
                              event->flags,
                              event->count,
                              event->span_ns,
                              subtract (event->weight_ns, event->span_ns),
                              event->stack,
                              subtract (event->time_ns,
                                        is_draft ? self->chunk_start_ns : self->last_event_ns) };
  GByteArray *record;

  if (thread != NULL)
    kp_writer_set_thread (self, thread);
  record = begin_measurement (self, KP_RECORD_EVENT);
  kp_encode_varints (record, numbers, G_N_ELEMENTS (numbers));
  if (event->kind == KP_EVENT_IO) {
    kp_encode_varint (record, event->request.disk);
    kp_encode_varint (record, event->request.op);
    kp_encode_varint (record, event->request.offset);
  } else if (event->holder_tid != 0) {
    kp_encode_varint (record, event->holder_tid);
  }
  end_measurement (self, KP_RECORD_EVENT);
  if (!is_draft)
    self->last_event_ns = event->time_ns;
}

static void
encode_tally (KpWriter *self, const KpThread *thread, const KpTallyKey *key,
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
  record = begin_measurement (self, KP_RECORD_TALLY);
  kp_encode_string (record, key->name);
  kp_encode_string (record, key->label);
  kp_encode_varint (record, key->code);
  kp_encode_varint (record, thread != NULL ? thread->id : 0);
  kp_encode_varint (record, key->stack);
  kp_encode_varint (record, gain->count);
  kp_encode_varint (record, gain->sum);
  kp_encode_varint (record, first);
  kp_encode_varint (record, end - first);
  for (guint i = first; i < end; i++)
    kp_encode_varint (record, gain->buckets[i]);
}

void
kp_writer_add_tally (KpWriter *self, const KpThread *thread, const KpTallyKey *key,
                     const KpHistogram *gain)
{
  encode_tally (self, thread, key, gain);
  end_measurement (self, KP_RECORD_TALLY);
}

void
kp_writer_add_late_tally (KpWriter *self, const KpThread *thread, const KpTallyKey *key,
                          const KpHistogram *gain, guint64 from_ns, guint64 to_ns)
{
  encode_tally (self, thread, key, gain);
  kp_encode_varint (self->record, from_ns);
  kp_encode_varint (self->record, to_ns - from_ns);
  end_measurement (self, KP_RECORD_TALLY);
}

void
kp_writer_begin_draft (KpWriter *self, guint64 id)
{
  self->draft_id = id;
}

void
kp_writer_withdraw_drafts (KpWriter *self, guint64 id)
{
  kp_encode_varint (begin_record (self), id);
  end_record (self, KP_RECORD_WITHDRAWAL, self->records);
}

void
kp_writer_add_lost (KpWriter *self, const char *label, guint64 count)
{
  kp_writer_add_tally (self, NULL, &(KpTallyKey){ .name = KP_TALLY_LOST, .label = label },
                       &(KpHistogram){ .count = count });
}

guint64
kp_writer_get_run (const KpWriter *self)
{
  return self->run;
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

    kp_frame_encode (frame, begin_record (self));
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
add_ballast (KpWriter *self, GByteArray *file, gsize unpacked_size)
{
  g_autoptr (GByteArray) noise = g_byte_array_new ();

  while (file->len + noise->len <= unpacked_size / KP_FORMAT_MAX_PACKING_RATIO)
    kp_encode_u32 (noise, g_rand_int (self->noise));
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
  g_autoptr (GBytes) piece = NULL;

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
  add_ballast (self, file, payload->len);

  g_byte_array_set_size (self->records, 0);
  self->written_text_size += self->new_text_size;
  self->new_text_size = 0;
  g_hash_table_remove_all (self->noted_threads);
  self->chunk_start_ns = time_ns;
  self->last_event_ns = time_ns;
  if (is_run_over (self))
    start_run (self);
  piece = g_byte_array_free_to_bytes (g_steal_pointer (&file));
  return self->sink.put (self->sink.data, piece, time_ns, error);
}

gboolean
kp_writer_finish (KpWriter *self, guint64 time_ns, GError **error)
{
  begin_record (self);
  end_record (self, KP_RECORD_END, self->records);
  return kp_writer_flush (self, time_ns, error);
}
