#include "src/profile/records.h"

#include <string.h>

#include "src/profile/cut-reason.h"
#include "src/profile/drafts.h"
#include "src/profile/facts.h"
#include "src/profile/format.h"

/* A run's ids are mapped to the profile's. Those that a damaged chunk defined map to LOST_ID. */
#define LOST_ID G_MAXUINT32
#define MAX_IDS_PER_RUN (1 << 24)
/* In a whole file; a few bytes can claim a great many. */
#define MAX_LOST_IDS (2 * MAX_IDS_PER_RUN)

/* QEMU starts and ends workers for as long as it runs. */
#define MAX_SEPARATE_THREADS 2048

/* So does a guest its processes, and each has stacks of its own. */
#define MAX_SEPARATE_PROCESSES 4096

struct _KpRecords {
  KpProfile *profile;
  KpLoadOptions options;
  KpMigration *next;
  KpDrafts *drafts;
  const guint64 *draft_id; /* Set while a draft is read. */
  KpStackTable *stacks;
  const char *void_boot;
  guint64 run;
  GArray *frame_ids;
  GArray *stack_ids;
  GHashTable *merged_ids; /* For this run's threads that are merged: the id that they go by. */
  GHashTable *namesakes;  /* The same, by role and name. */
  GHashTable *pids;       /* Those of the guest that are kept separate. */
  gboolean has_merged_processes;
  KpSpan span;
  guint64 last_event_ns;
  guint64 n_lost_ids;
};

KpRecords *
kp_records_new (KpProfile *profile, const KpLoadOptions *options, KpMigration *next)
{
  KpRecords *self = g_new (KpRecords, 1);

  *self = (KpRecords){
    profile,
    *options,
    next,
    kp_drafts_new (next),
    .stacks = kp_profile_get_stacks (profile),
    .void_boot = kp_profile_get_fact (profile, KP_FACT_VOID_BOOT),
    .frame_ids = g_array_new (FALSE, FALSE, sizeof (KpFrameId)),
    .stack_ids = g_array_set_size (g_array_new (FALSE, TRUE, sizeof (KpStackId)), 1),
    .merged_ids = g_hash_table_new (NULL, NULL),
    .namesakes = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
    .pids = g_hash_table_new (NULL, NULL),
  };
  return self;
}

void
kp_records_free (KpRecords *self)
{
  if (self == NULL)
    return;
  kp_drafts_free (self->drafts);
  g_array_unref (self->frame_ids);
  g_array_unref (self->stack_ids);
  g_hash_table_unref (self->merged_ids);
  g_hash_table_unref (self->namesakes);
  g_hash_table_unref (self->pids);
  g_free (self);
}

static gboolean
read_below (KpCursor *record, guint64 limit, guint32 *value, GError **error)
{
  guint64 wide;

  if (!kp_cursor_read_varint (record, &wide, error))
    return FALSE;
  if (wide >= limit) {
    kp_cursor_fail (record, error, "%" G_GUINT64_FORMAT " is out of range", wide);
    return FALSE;
  }
  *value = wide;
  return TRUE;
}

static gboolean
read_difference (KpCursor *record, guint64 from, guint64 *to, GError **error)
{
  guint64 zigzag;

  if (!kp_cursor_read_varint (record, &zigzag, error))
    return FALSE;
  *to = from + (zigzag % 2 == 0 ? zigzag / 2 : ~(zigzag / 2));
  return TRUE;
}

static KpStackId
get_damaged_stack (KpRecords *self)
{
  const KpFrame cut =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_DAMAGED));

  return kp_stack_table_add (self->stacks, &cut, 1);
}

static KpStackId
translate_stack (KpRecords *self, guint32 id)
{
  const KpStackId stack = g_array_index (self->stack_ids, KpStackId, id);

  return stack == LOST_ID ? get_damaged_stack (self) : stack;
}

static gboolean
read_stack_id (KpRecords *self, KpCursor *record, KpStackId *stack, GError **error)
{
  if (!read_below (record, self->stack_ids->len, stack, error))
    return FALSE;
  *stack = translate_stack (self, *stack);
  return TRUE;
}

static gboolean
translate_thread (const KpRecords *self, const KpCursor *record, guint32 *id, GError **error)
{
  gpointer merged = g_hash_table_lookup (self->merged_ids, GUINT_TO_POINTER (*id));

  if (merged != NULL)
    *id = GPOINTER_TO_UINT (merged);
  return kp_profile_find_thread (self->profile, *id) != NULL ||
         kp_cursor_fail (record, error, "thread %u was never described", *id);
}

static void
resume_ids (KpRecords *self, GArray *ids, guint32 next_id)
{
  const guint n_known = MIN (ids->len, next_id);

  self->n_lost_ids += next_id - n_known;
  g_array_set_size (ids, next_id);
  if (next_id > n_known)
    memset (&g_array_index (ids, guint32, n_known), 0xff, (next_id - n_known) * sizeof (guint32));
}

gboolean
kp_span_record_read (KpCursor *record, KpSpanRecord *span, GError **error)
{
  if (!kp_cursor_read_varint (record, &span->run, error) ||
      !kp_cursor_read_varint (record, &span->span.from_ns, error) ||
      !kp_cursor_read_varint (record, &span->span.to_ns, error) ||
      !read_below (record, MAX_IDS_PER_RUN, &span->next_frame, error) ||
      !read_below (record, MAX_IDS_PER_RUN, &span->next_stack, error))
    return FALSE;
  return (span->span.from_ns <= span->span.to_ns && span->span.to_ns <= G_MAXINT64 &&
          span->next_stack > 0) ||
         kp_cursor_fail (record, error, "a chunk's span is impossible");
}

static gboolean
read_span (KpRecords *self, KpCursor *record, GError **error)
{
  KpSpanRecord span = { 0 };

  if (!kp_span_record_read (record, &span, error))
    return FALSE;
  if (span.run != self->run) {
    g_array_set_size (self->frame_ids, 0);
    g_array_set_size (self->stack_ids, 1);
    g_hash_table_remove_all (self->merged_ids);
  }
  resume_ids (self, self->frame_ids, span.next_frame);
  resume_ids (self, self->stack_ids, span.next_stack);
  self->run = span.run;
  self->span = span.span;
  self->last_event_ns = span.span.from_ns;
  kp_drafts_advance (self->drafts, span.span.from_ns);
  kp_migration_begin_chunk (self->next, span.span);
  return kp_records_check (self, error);
}

static void
merge_thread_if_too_many (KpRecords *self, KpThread *thread)
{
  gpointer id;
  char *key;

  if (self->options.detail == KP_DETAIL_ALL || thread->role == KP_ROLE_VCPU ||
      kp_profile_get_threads (self->profile)->len < MAX_SEPARATE_THREADS ||
      thread->tid == self->options.kept_tid ||
      kp_profile_find_thread (self->profile, thread->id) != NULL) {
    g_hash_table_remove (self->merged_ids, GUINT_TO_POINTER (thread->id));
    return;
  }
  key = g_strdup_printf ("%d %s", thread->role, thread->name);
  id = g_hash_table_lookup (self->namesakes, key);
  if (id == NULL)
    id = GUINT_TO_POINTER (KP_THREAD_FIRST_MERGED + g_hash_table_size (self->namesakes));
  g_hash_table_insert (self->namesakes, key, id);
  g_hash_table_insert (self->merged_ids, GUINT_TO_POINTER (thread->id), id);
  thread->id = GPOINTER_TO_UINT (id);
  thread->tid = 0;
}

static gboolean
read_thread (KpRecords *self, KpCursor *record, GError **error)
{
  KpThread thread = { 0 };
  guint32 role;

  if (!read_below (record, G_MAXUINT32, &thread.id, error) ||
      !read_below (record, G_MAXUINT32, &thread.tid, error) ||
      !read_below (record, G_MAXUINT32, &role, error) ||
      !kp_cursor_read_string (record, &thread.name, error))
    return FALSE;
  thread.role = role < KP_N_ROLES ? role : KP_ROLE_OTHER;
  merge_thread_if_too_many (self, &thread);
  kp_profile_set_thread (self->profile, &thread);
  return TRUE;
}

static void
merge_process_if_too_many (KpRecords *self, KpFrame *marker)
{
  gpointer pid = GSIZE_TO_POINTER (marker->offset);

  if (self->options.detail == KP_DETAIL_ALL || marker->offset == 0 ||
      marker->offset == self->options.kept_pid || g_hash_table_contains (self->pids, pid))
    return;
  if (g_hash_table_size (self->pids) < MAX_SEPARATE_PROCESSES) {
    g_hash_table_add (self->pids, pid);
    return;
  }
  *marker = kp_frame_marker (KP_FRAME_PROCESS, marker->layer, marker->name);
  self->has_merged_processes = TRUE;
}

static gboolean
read_frame (KpRecords *self, KpCursor *record, GError **error)
{
  KpFrame frame;
  KpFrameId id;

  if (!kp_frame_decode (&frame, record, error))
    return FALSE;
  /* A disproved frame stays, but nothing is left of its name and place. */
  if (self->void_boot != NULL && frame.kind == KP_FRAME_CODE &&
      frame.layer == KP_LAYER_GUEST_KERNEL && frame.mapping.path != NULL &&
      frame.mapping.boot == g_ascii_strtoull (self->void_boot, NULL, 10))
    frame = (KpFrame){ .layer = KP_LAYER_GUEST_KERNEL };
  if (frame.kind == KP_FRAME_PROCESS)
    merge_process_if_too_many (self, &frame);
  id = kp_stack_table_add_frame (self->stacks, &frame);
  g_array_append_val (self->frame_ids, id);
  return TRUE;
}

static gboolean
read_stack (KpRecords *self, KpCursor *record, GError **error)
{
  guint32 distance, frame;
  KpStackId stack;

  if (!read_below (record, self->stack_ids->len + 1, &distance, error) ||
      !read_below (record, self->frame_ids->len, &frame, error))
    return FALSE;
  if (distance == 0)
    return kp_cursor_fail (record, error, "a stack is its own caller");

  stack = translate_stack (self, self->stack_ids->len - distance);
  if (kp_stack_table_get_depth (self->stacks, stack) == KP_STACK_MAX_DEPTH)
    return kp_cursor_fail (record, error, "a stack has over %d frames", KP_STACK_MAX_DEPTH);

  frame = g_array_index (self->frame_ids, KpFrameId, frame);
  stack = frame == LOST_ID ? LOST_ID : kp_stack_table_push (self->stacks, stack, frame);
  g_array_append_val (self->stack_ids, stack);
  return TRUE;
}

static gboolean
read_event (KpRecords *self, KpCursor *record, GError **error)
{
  KpEvent event = { 0 };
  guint32 kind, cpu, flags;

  if (!read_below (record, G_MAXUINT32, &kind, error) ||
      !read_below (record, G_MAXUINT32, &event.thread_id, error) ||
      !read_below (record, G_MAXUINT16, &cpu, error) ||
      !read_below (record, G_MAXUINT32, &flags, error) ||
      !read_below (record, G_MAXUINT32, &event.count, error) ||
      !kp_cursor_read_varint (record, &event.span_ns, error) ||
      !read_difference (record, event.span_ns, &event.weight_ns, error) ||
      !read_stack_id (self, record, &event.stack, error) ||
      !read_difference (record, self->draft_id != NULL ? self->span.from_ns : self->last_event_ns,
                        &event.time_ns, error) ||
      (kind != KP_EVENT_GUEST_WAIT && !translate_thread (self, record, &event.thread_id, error)))
    return FALSE;
  if (kind == KP_EVENT_GUEST_WAIT)
    event.thread_id = 0;
  if (kind == KP_EVENT_IO && (!read_below (record, G_MAXUINT32, &event.request.disk, error) ||
                              !read_below (record, G_MAXUINT32, &event.request.op, error) ||
                              !kp_cursor_read_varint (record, &event.request.offset, error)))
    return FALSE;
  if (kp_event_kind_is_wait (kind) && kp_cursor_remaining (record) > 0 &&
      !read_below (record, G_MAXUINT32, &event.holder_tid, error))
    return FALSE;

  if (self->draft_id == NULL)
    self->last_event_ns = event.time_ns;
  event.kind = kind;
  event.cpu = cpu;
  event.flags = flags;
  if (kind < KP_N_EVENT_KINDS && self->draft_id != NULL)
    kp_drafts_add_event (self->drafts, *self->draft_id, &event);
  else if (kind < KP_N_EVENT_KINDS)
    kp_migration_add_event (self->next, &event);
  return TRUE;
}

static gboolean
read_own_time (const KpRecords *self, KpCursor *record, KpTally *tally, GError **error)
{
  guint64 length_ns;

  if (!kp_cursor_read_varint (record, &tally->from_ns, error) ||
      !kp_cursor_read_varint (record, &length_ns, error))
    return FALSE;
  if (tally->from_ns > self->span.to_ns || length_ns > self->span.to_ns - tally->from_ns)
    return kp_cursor_fail (record, error, "a tally lies beyond its chunk");
  tally->to_ns = tally->from_ns + length_ns;
  return TRUE;
}

static gboolean
read_tally (KpRecords *self, KpCursor *record, GError **error)
{
  guint64 buckets[KP_HISTOGRAM_BUCKETS];
  KpTally tally = { .from_ns = self->span.from_ns, .to_ns = self->span.to_ns, .buckets = buckets };

  if (!kp_cursor_read_string (record, &tally.key.name, error) ||
      !kp_cursor_read_string (record, &tally.key.label, error) ||
      !kp_cursor_read_varint (record, &tally.key.code, error) ||
      !read_below (record, G_MAXUINT32, &tally.key.thread_id, error) ||
      !read_stack_id (self, record, &tally.key.stack, error) ||
      !kp_cursor_read_varint (record, &tally.count, error) ||
      !kp_cursor_read_varint (record, &tally.sum, error) ||
      !read_below (record, KP_HISTOGRAM_BUCKETS, &tally.first_bucket, error) ||
      !read_below (record, KP_HISTOGRAM_BUCKETS - tally.first_bucket + 1, &tally.n_buckets, error))
    return FALSE;
  for (guint i = 0; i < tally.n_buckets; i++)
    if (!kp_cursor_read_varint (record, &buckets[i], error))
      return FALSE;
  if (tally.key.thread_id != 0 && !translate_thread (self, record, &tally.key.thread_id, error))
    return FALSE;

  if (kp_cursor_remaining (record) > 0 && !read_own_time (self, record, &tally, error))
    return FALSE;
  if (self->draft_id != NULL)
    kp_drafts_add_tally (self->drafts, *self->draft_id, &tally);
  else
    kp_migration_add_tally (self->next, &tally);
  return TRUE;
}

static gboolean
read_draft (KpRecords *self, KpCursor *record, GError **error)
{
  gboolean is_read = TRUE;
  guint64 id, type;

  if (!kp_cursor_read_varint (record, &id, error) || !kp_cursor_read_varint (record, &type, error))
    return FALSE;
  self->draft_id = &id;
  if (type == KP_RECORD_EVENT || type == KP_RECORD_TALLY)
    is_read = (type == KP_RECORD_EVENT ? read_event : read_tally) (self, record, error);
  self->draft_id = NULL;
  return is_read;
}

static gboolean
read_withdrawal (KpRecords *self, KpCursor *record, GError **error)
{
  guint64 id;

  if (!kp_cursor_read_varint (record, &id, error))
    return FALSE;
  kp_drafts_withdraw (self->drafts, id);
  return TRUE;
}

gboolean
kp_records_read (KpRecords *self, guint64 type, KpCursor *record, GError **error)
{
  static gboolean (*const decoders[KP_N_RECORD_TYPES]) (KpRecords *, KpCursor *, GError **) = {
    [KP_RECORD_SPAN] = read_span,   [KP_RECORD_THREAD] = read_thread,
    [KP_RECORD_FRAME] = read_frame, [KP_RECORD_STACK] = read_stack,
    [KP_RECORD_EVENT] = read_event, [KP_RECORD_TALLY] = read_tally,
    [KP_RECORD_DRAFT] = read_draft, [KP_RECORD_WITHDRAWAL] = read_withdrawal,
  };

  return type >= KP_N_RECORD_TYPES || decoders[type] == NULL || decoders[type](self, record, error);
}

gboolean
kp_records_check (const KpRecords *self, GError **error)
{
  return self->n_lost_ids <= MAX_LOST_IDS ||
         kp_fail (error, KP_ERROR_LIMIT,
                  "it lacks over %d stacks that it refers to; copy the original file again",
                  MAX_LOST_IDS);
}

void
kp_records_finish (KpRecords *self)
{
  kp_drafts_advance (self->drafts, G_MAXUINT64);
  if (g_hash_table_size (self->namesakes) > 0)
    kp_profile_set_gap_printf (
        self->profile, "merged-threads", "Give --time a shorter range, or --thread a TID",
        "After the first %d threads, those that share a name count as one, with TID 0",
        MAX_SEPARATE_THREADS);
  if (self->has_merged_processes)
    kp_profile_set_gap_printf (
        self->profile, "merged-processes", "Give --time a shorter range, or --process a PID",
        "After the guest's first %d processes, those that share a name count as one, with no PID",
        MAX_SEPARATE_PROCESSES);
}
