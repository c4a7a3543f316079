#include "src/profile/load.h"

#include <string.h>

#include "src/profile/chunk.h"
#include "src/profile/cut-reason.h"
#include "src/profile/facts.h"
#include "src/profile/format.h"

/* A run's ids are mapped to the profile's. Those that a damaged chunk defined map to LOST_ID. */
#define LOST_ID G_MAXUINT32
#define MAX_IDS_PER_RUN (1 << 24)
/* In a whole file; a few bytes can claim a great many. */
#define MAX_LOST_IDS (2 * MAX_IDS_PER_RUN)

/* A real event or tally packs to several bytes; this many are let off one. */
#define MAX_FREE_EVENTS (2 << 20)

typedef struct {
  gboolean is_tally;
  KpEvent event;
  KpTally tally;
} Draft;

typedef struct {
  KpProfile *profile;
  GHashTable *drafts; /* An id to its array of Draft. */
  GArray *draft;      /* Takes the event or the tally that is being read, if set. */
  KpStackTable *stacks;
  guint64 run;
  GArray *frame_ids;
  GArray *stack_ids;
  guint64 from_ns;
  guint64 to_ns;
  guint64 last_event_ns;
  guint64 covered_ns;
  guint64 n_lost_ids;
  guint64 unpacked_size;
  gboolean saw_span;
  gboolean saw_end;
} Loader;

static void
loader_clear (Loader *self)
{
  kp_profile_free (self->profile);
  g_hash_table_unref (self->drafts);
  g_array_unref (self->frame_ids);
  g_array_unref (self->stack_ids);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Loader, loader_clear)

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

static gboolean
read_optional_string (KpCursor *record, const char **text, GError **error)
{
  if (!kp_cursor_read_string (record, text, error))
    return FALSE;
  if (**text == '\0')
    *text = NULL;
  return TRUE;
}

static KpStackId
get_damaged_stack (Loader *self)
{
  const KpFrame cut =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_DAMAGED));

  return kp_stack_table_add (self->stacks, &cut, 1);
}

static KpStackId
translate_stack (Loader *self, guint32 id)
{
  const KpStackId stack = g_array_index (self->stack_ids, KpStackId, id);

  return stack == LOST_ID ? get_damaged_stack (self) : stack;
}

static gboolean
read_stack_id (Loader *self, KpCursor *record, KpStackId *stack, GError **error)
{
  if (!read_below (record, self->stack_ids->len, stack, error))
    return FALSE;
  *stack = translate_stack (self, *stack);
  return TRUE;
}

static gboolean
check_thread (const Loader *self, const KpCursor *record, guint32 id, GError **error)
{
  return kp_profile_find_thread (self->profile, id) != NULL ||
         kp_cursor_fail (record, error, "thread %u was never described", id);
}

static void
resume_ids (Loader *self, GArray *ids, guint32 next_id)
{
  const guint n_known = MIN (ids->len, next_id);

  self->n_lost_ids += next_id - n_known;
  g_array_set_size (ids, next_id);
  if (next_id > n_known)
    memset (&g_array_index (ids, guint32, n_known), 0xff, (next_id - n_known) * sizeof (guint32));
}

static gboolean
read_span (Loader *self, KpCursor *record, GError **error)
{
  guint64 run;
  guint32 next_frame, next_stack;

  if (!kp_cursor_read_varint (record, &run, error) ||
      !kp_cursor_read_varint (record, &self->from_ns, error) ||
      !kp_cursor_read_varint (record, &self->to_ns, error) ||
      !read_below (record, MAX_IDS_PER_RUN, &next_frame, error) ||
      !read_below (record, MAX_IDS_PER_RUN, &next_stack, error))
    return FALSE;
  if (self->from_ns > self->to_ns || self->to_ns > G_MAXINT64 || next_stack == 0)
    return kp_cursor_fail (record, error, "a chunk's span is impossible");

  if (run != self->run) {
    g_array_set_size (self->frame_ids, 0);
    g_array_set_size (self->stack_ids, 1);
  }
  resume_ids (self, self->frame_ids, next_frame);
  resume_ids (self, self->stack_ids, next_stack);
  if (self->n_lost_ids > MAX_LOST_IDS)
    return kp_cursor_fail (record, error, "too many stacks are missing");
  self->run = run;
  self->saw_span = TRUE;
  self->last_event_ns = self->from_ns;
  self->covered_ns += self->to_ns - self->from_ns;
  kp_profile_skip_to (self->profile, self->from_ns);
  kp_profile_extend_to (self->profile, self->to_ns);
  return TRUE;
}

static gboolean
read_fact (Loader *self, KpCursor *record, GError **error)
{
  const char *key, *value;

  if (!kp_cursor_read_string (record, &key, error) ||
      !kp_cursor_read_string (record, &value, error))
    return FALSE;
  kp_profile_set_fact (self->profile, key, value);
  return TRUE;
}

static gboolean
read_gap (Loader *self, KpCursor *record, GError **error)
{
  KpGap gap;

  if (!kp_cursor_read_string (record, &gap.id, error) ||
      !kp_cursor_read_string (record, &gap.summary, error) ||
      !kp_cursor_read_string (record, &gap.remedy, error))
    return FALSE;
  kp_profile_set_gap (self->profile, &gap);
  return TRUE;
}

static gboolean
read_thread (Loader *self, KpCursor *record, GError **error)
{
  KpThread thread;
  guint32 role;

  if (!read_below (record, G_MAXUINT32, &thread.id, error) ||
      !read_below (record, G_MAXUINT32, &thread.tid, error) ||
      !read_below (record, G_MAXUINT32, &role, error) ||
      !kp_cursor_read_string (record, &thread.name, error))
    return FALSE;
  thread.role = role < KP_N_ROLES ? role : KP_ROLE_OTHER;
  kp_profile_set_thread (self->profile, &thread);
  return TRUE;
}

static gboolean
read_frame (Loader *self, KpCursor *record, GError **error)
{
  KpFrame frame = { 0 };
  guint32 kind, layer;
  KpFrameId id;

  if (!read_below (record, KP_N_FRAME_KINDS, &kind, error) ||
      !read_below (record, KP_N_LAYERS, &layer, error) ||
      !read_below (record, G_MAXUINT32, &frame.mapping.boot, error) ||
      !kp_cursor_read_varint (record, &frame.offset, error) ||
      !kp_cursor_read_varint (record, &frame.function_offset, error) ||
      !read_optional_string (record, &frame.mapping.path, error) ||
      !read_optional_string (record, &frame.mapping.build_id, error) ||
      !read_optional_string (record, &frame.mapping.section, error) ||
      !read_optional_string (record, &frame.name, error))
    return FALSE;
  frame.kind = kind;
  frame.layer = layer;
  id = kp_stack_table_add_frame (self->stacks, &frame);
  g_array_append_val (self->frame_ids, id);
  return TRUE;
}

static gboolean
read_stack (Loader *self, KpCursor *record, GError **error)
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
read_event (Loader *self, KpCursor *record, GError **error)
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
      !read_difference (record, self->draft != NULL ? self->from_ns : self->last_event_ns,
                        &event.time_ns, error) ||
      !check_thread (self, record, event.thread_id, error))
    return FALSE;
  if (kind == KP_EVENT_IO && (!read_below (record, G_MAXUINT32, &event.request.disk, error) ||
                              !read_below (record, G_MAXUINT32, &event.request.op, error) ||
                              !kp_cursor_read_varint (record, &event.request.offset, error)))
    return FALSE;

  if (self->draft == NULL)
    self->last_event_ns = event.time_ns;
  event.kind = kind;
  event.cpu = cpu;
  event.flags = flags;
  if (kind < KP_N_EVENT_KINDS && self->draft != NULL)
    g_array_append_vals (self->draft, &(Draft){ .event = event }, 1);
  else if (kind < KP_N_EVENT_KINDS)
    kp_profile_add_event (self->profile, &event);
  return TRUE;
}

static gboolean
read_own_time (const Loader *self, KpCursor *record, KpTally *tally, GError **error)
{
  guint64 length_ns;

  if (!kp_cursor_read_varint (record, &tally->from_ns, error) ||
      !kp_cursor_read_varint (record, &length_ns, error))
    return FALSE;
  if (tally->from_ns > self->to_ns || length_ns > self->to_ns - tally->from_ns)
    return kp_cursor_fail (record, error, "a tally lies beyond its chunk");
  tally->to_ns = tally->from_ns + length_ns;
  return TRUE;
}

static gboolean
read_tally (Loader *self, KpCursor *record, GError **error)
{
  guint64 buckets[KP_HISTOGRAM_BUCKETS];
  KpTally tally = { .from_ns = self->from_ns, .to_ns = self->to_ns, .buckets = buckets };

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
  if (tally.key.thread_id != 0 && !check_thread (self, record, tally.key.thread_id, error))
    return FALSE;

  if (kp_cursor_remaining (record) > 0 && !read_own_time (self, record, &tally, error))
    return FALSE;
  if (self->draft != NULL) {
    tally.key.name = g_strdup (tally.key.name);
    tally.key.label = g_strdup (tally.key.label);
    tally.buckets = g_memdup2 (buckets, tally.n_buckets * sizeof *buckets);
    g_array_append_vals (self->draft, &(Draft){ TRUE, .tally = tally }, 1);
  } else {
    kp_profile_add_tally (self->profile, &tally);
  }
  return TRUE;
}

static void
draft_clear (gpointer data)
{
  const KpTally *tally = &((Draft *) data)->tally;

  g_free ((char *) tally->key.name);
  g_free ((char *) tally->key.label);
  g_free ((guint64 *) tally->buckets);
}

static gboolean
read_draft (Loader *self, KpCursor *record, GError **error)
{
  gboolean is_read = TRUE;
  guint64 id, type;

  if (!kp_cursor_read_varint (record, &id, error) || !kp_cursor_read_varint (record, &type, error))
    return FALSE;
  self->draft = g_hash_table_lookup (self->drafts, GSIZE_TO_POINTER (id));
  if (self->draft == NULL) {
    self->draft = g_array_new (FALSE, FALSE, sizeof (Draft));
    g_array_set_clear_func (self->draft, draft_clear);
    g_hash_table_insert (self->drafts, GSIZE_TO_POINTER (id), self->draft);
  }
  if (type == KP_RECORD_EVENT || type == KP_RECORD_TALLY)
    is_read = (type == KP_RECORD_EVENT ? read_event : read_tally) (self, record, error);
  self->draft = NULL;
  return is_read;
}

static gboolean
read_withdrawal (Loader *self, KpCursor *record, GError **error)
{
  guint64 id;

  if (!kp_cursor_read_varint (record, &id, error))
    return FALSE;
  g_hash_table_remove (self->drafts, GSIZE_TO_POINTER (id));
  return TRUE;
}

static void
adopt_drafts (gpointer id, gpointer drafts, gpointer profile)
{
  for (guint i = 0; i < ((GArray *) drafts)->len; i++) {
    const Draft *draft = &g_array_index ((GArray *) drafts, Draft, i);

    if (draft->is_tally)
      kp_profile_add_tally (profile, &draft->tally);
    else
      kp_profile_add_event (profile, &draft->event);
  }
}

static gboolean
read_end (Loader *self, KpCursor *record, GError **error)
{
  self->saw_end = TRUE;
  return TRUE;
}

static gboolean
read_records (Loader *self, const KpChunk *chunk, GError **error)
{
  static gboolean (*const readers[KP_N_RECORD_TYPES]) (Loader *, KpCursor *, GError **) = {
    [KP_RECORD_SPAN] = read_span,
    [KP_RECORD_FACT] = read_fact,
    [KP_RECORD_GAP] = read_gap,
    [KP_RECORD_THREAD] = read_thread,
    [KP_RECORD_FRAME] = read_frame,
    [KP_RECORD_STACK] = read_stack,
    [KP_RECORD_EVENT] = read_event,
    [KP_RECORD_TALLY] = read_tally,
    [KP_RECORD_END] = read_end,
    [KP_RECORD_DRAFT] = read_draft,
    [KP_RECORD_WITHDRAWAL] = read_withdrawal,
  };
  g_autoptr (GBytes) payload = kp_chunk_unpack (chunk, error);
  KpCursor records;

  self->unpacked_size += MIN (kp_chunk_get_size (chunk), KP_CHUNK_MAX_SIZE);
  if (payload == NULL)
    return FALSE;

  records = kp_cursor_for_bytes (payload);
  while (kp_cursor_remaining (&records) > 0) {
    guint64 type, size;
    KpCursor record;

    if (!kp_cursor_read_varint (&records, &type, error) ||
        !kp_cursor_read_varint (&records, &size, error) ||
        !kp_cursor_read_slice (&records, size, &record, error))
      return FALSE;
    if (type < KP_N_RECORD_TYPES && readers[type] != NULL && !readers[type](self, &record, error))
      return FALSE;
  }
  return TRUE;
}

static void
note_losses (const Loader *self, gsize skipped_bytes)
{
  const guint64 duration_ns = kp_profile_get_duration_ns (self->profile);

  if (self->covered_ns < duration_ns || (skipped_bytes > 0 && self->saw_end))
    kp_profile_set_gap_printf (
        self->profile, "file-damaged", "Copy the original file again",
        "The file is damaged: %zu bytes, which held %.1f s of the recording, can't be read",
        skipped_bytes, (double) (duration_ns - MIN (self->covered_ns, duration_ns)) / 1e9);
  if (!self->saw_end)
    kp_profile_set_gap_printf (self->profile, "file-unfinished",
                               "Check that kvmprof had finished, the disk had room and the "
                               "whole file was copied",
                               "The file has no end, so whatever followed %.1f s is missing",
                               (double) duration_ns / 1e9);
}

/* The frames stay, but nothing is left of their names and places. */
static void
void_disproved_frames (KpProfile *profile)
{
  const char *boot = kp_profile_get_fact (profile, KP_FACT_VOID_BOOT);
  const KpStackTable *old = kp_profile_get_stacks (profile);
  g_autofree KpStackId *ids = NULL;
  KpStackTable *stacks;

  if (boot == NULL)
    return;
  ids = g_new0 (KpStackId, kp_stack_table_count_stacks (old));
  stacks = kp_stack_table_new ();
  for (KpStackId id = KP_STACK_EMPTY + 1; id < kp_stack_table_count_stacks (old); id++) {
    KpFrame frame = *kp_stack_table_get_frame (old, kp_stack_table_get_leaf (old, id));

    if (frame.kind == KP_FRAME_CODE && frame.layer == KP_LAYER_GUEST_KERNEL &&
        frame.mapping.path != NULL && frame.mapping.boot == g_ascii_strtoull (boot, NULL, 10))
      frame = (KpFrame){ .layer = KP_LAYER_GUEST_KERNEL };
    ids[id] = kp_stack_table_push (stacks, ids[kp_stack_table_get_caller (old, id)],
                                   kp_stack_table_add_frame (stacks, &frame));
  }
  kp_profile_replace_stacks (profile, stacks, ids);
}

gboolean
kp_profile_has_magic (GBytes *file)
{
  const KpCursor bytes = kp_cursor_for_bytes (file);

  return kp_cursor_starts_with (&bytes, KP_FORMAT_MAGIC, strlen (KP_FORMAT_MAGIC));
}

static gboolean
check_limits (const Loader *self, const KpCursor *file, GError **error)
{
  if (self->unpacked_size >
          KP_CHUNK_MAX_SIZE + (guint64) KP_FORMAT_MAX_PACKING_RATIO * file->size ||
      kp_profile_get_events (self->profile)->len + kp_profile_get_tallies (self->profile)->len >
          MAX_FREE_EVENTS + file->size)
    return kp_fail (
        error, KP_ERROR_LIMIT,
        "it unpacks to far more than any recording of its size; check where it came from");
  return self->n_lost_ids <= MAX_LOST_IDS ||
         kp_fail (error, KP_ERROR_LIMIT,
                  "it lacks over %d stacks that it refers to; copy the original file again",
                  MAX_LOST_IDS);
}

static gboolean
read_file (Loader *self, GBytes *bytes, GError **error)
{
  KpCursor file = kp_cursor_for_bytes (bytes);
  gsize skipped_bytes = 0;
  guint32 version = KP_FORMAT_VERSION;
  KpChunk chunk;

  if (!kp_profile_has_magic (bytes))
    return kp_fail (error, KP_ERROR_MALFORMED,
                    "not a kvmprof profile; give a file that 'kvmprof record' saved");
  file.offset = strlen (KP_FORMAT_MAGIC);
  if (kp_cursor_read_u32 (&file, &version, NULL) && version != KP_FORMAT_VERSION)
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "its format is version %u, and this kvmprof reads version %d; upgrade kvmprof",
                    version, KP_FORMAT_VERSION);

  while (kp_chunk_next (&file, &chunk, &skipped_bytes)) {
    if (chunk.type == KP_CHUNK_RECORDS) {
      if (!read_records (self, &chunk, NULL))
        skipped_bytes += chunk.stored.size;
      if (!check_limits (self, &file, error))
        return FALSE;
    } else if (chunk.flags & KP_CHUNK_REQUIRED) {
      return kp_fail (
          error, KP_ERROR_UNSUPPORTED,
          "it needs chunks of type %u, which this kvmprof doesn't know; upgrade kvmprof",
          chunk.type);
    }
  }
  if (!self->saw_span)
    return kp_fail (error, KP_ERROR_MALFORMED,
                    "the profile is cut short or damaged, and no part of it is whole; copy or "
                    "record it again");
  g_hash_table_foreach (self->drafts, adopt_drafts, self->profile);
  note_losses (self, skipped_bytes);
  void_disproved_frames (self->profile);
  return TRUE;
}

KpProfile *
kp_profile_load (GBytes *file, GError **error)
{
  g_auto (Loader) self = {
    .profile = kp_profile_new (),
    .drafts = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_array_unref),
    .frame_ids = g_array_new (FALSE, FALSE, sizeof (KpFrameId)),
    .stack_ids = g_array_new (FALSE, TRUE, sizeof (KpStackId)),
  };

  self.stacks = kp_profile_get_stacks (self.profile);
  g_array_set_size (self.stack_ids, 1);
  return read_file (&self, file, error) ? g_steal_pointer (&self.profile) : NULL;
}
