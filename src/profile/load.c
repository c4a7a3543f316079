#include "src/profile/load.h"

#include <string.h>

#include "src/base/file.h"
#include "src/profile/chunk.h"
#include "src/profile/format.h"
#include "src/profile/range.h"
#include "src/profile/records.h"

/* A real event or tally packs to several bytes; this many are let off one. */
#define MAX_FREE_EVENTS (2 << 20)

/* A tick may be written with the chunk before its own. */
#define EARLY_NS (5 * KP_NS_PER_S)

#define RELEASE_SIZE (4 << 20)

/* The file is gone through twice: all of it for what holds for the whole recording, and then the
 * part that bears on the range for the measurements. */
typedef struct {
  KpProfile *profile;
  const KpLoadOptions *options;
  KpCursor file;
  gsize chunk_offset;
  gsize skipped_bytes; /* In this pass. */
  gsize released_offset;
  guint64 unpacked_size;
  guint64 n_measurements;

  KpSpanRecord last;
  gsize run_offset;
  gsize first_offset; /* Of the run in which the range begins. */
  gsize end_offset;   /* After the last chunk that may add to the range. */
  guint64 event_bytes;
  guint64 covered_ns;
  gboolean saw_span;
  gboolean saw_end;

  KpRecords *records; /* Set for the second pass. */
} Loader;

static gboolean
begins_before_range_ends (const Loader *self, guint64 margin_ns)
{
  const guint64 from_ns = self->last.span.from_ns;

  return self->options->to_ns == 0 || from_ns - MIN (from_ns, margin_ns) < self->options->to_ns;
}

static gboolean
survey_span (Loader *self, KpCursor *record, GError **error)
{
  KpSpanRecord span = { 0 };

  if (!kp_span_record_read (record, &span, error))
    return FALSE;
  if (span.run != self->last.run)
    self->run_offset = self->chunk_offset;
  self->last = span;
  if (span.span.from_ns + EARLY_NS < self->options->from_ns)
    self->first_offset = self->run_offset;
  if (begins_before_range_ends (self, KP_FORMAT_LATE_NS + EARLY_NS))
    self->end_offset = self->file.offset;
  self->saw_span = TRUE;
  self->covered_ns += kp_span_length (span.span);
  kp_profile_add_chunk (self->profile, span.span);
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

/* The name of a guest's function may have come at any time, so a range needs those outside it. */
static gboolean
survey_frame (Loader *self, KpCursor *record, GError **error)
{
  KpFrame frame;

  if (self->options->from_ns == 0 && self->options->to_ns == 0)
    return TRUE;
  if (!kp_frame_decode (&frame, record, error))
    return FALSE;
  if (kp_frame_names_guest_code (&frame))
    kp_stack_table_add_frame (kp_profile_get_stacks (self->profile), &frame);
  return TRUE;
}

/* In a page, a wait or a request takes much more room than a tick of the same size here. */
static gsize
weigh_event (guint64 type, const KpCursor *record)
{
  return type == KP_RECORD_EVENT && record->size > 0 && record->data[0] != KP_EVENT_CPU
             ? 2 * record->size
             : record->size;
}

static gboolean
survey_record (Loader *self, guint64 type, KpCursor *record, GError **error)
{
  self->saw_end |= type == KP_RECORD_END;
  self->n_measurements +=
      type == KP_RECORD_EVENT || type == KP_RECORD_TALLY || type == KP_RECORD_DRAFT;
  if ((type == KP_RECORD_EVENT || type == KP_RECORD_DRAFT) &&
      self->last.span.to_ns >= self->options->from_ns && begins_before_range_ends (self, 0))
    self->event_bytes += weigh_event (type, record);

  switch (type) {
  case KP_RECORD_SPAN:
    return survey_span (self, record, error);
  case KP_RECORD_FACT:
    return read_fact (self, record, error);
  case KP_RECORD_GAP:
    return read_gap (self, record, error);
  case KP_RECORD_FRAME:
    return survey_frame (self, record, error);
  default:
    return TRUE;
  }
}

static gboolean
read_records (Loader *self, const KpChunk *chunk, GError **error)
{
  g_autoptr (GBytes) payload = kp_chunk_unpack (chunk, error);
  KpCursor records;

  if (payload == NULL)
    return FALSE;
  records = kp_cursor_for_bytes (payload);
  while (kp_cursor_remaining (&records) > 0) {
    guint64 type, size;
    KpCursor record;

    if (!kp_cursor_read_varint (&records, &type, error) ||
        !kp_cursor_read_varint (&records, &size, error) ||
        !kp_cursor_read_slice (&records, size, &record, error) ||
        !(self->records != NULL ? kp_records_read (self->records, type, &record, error)
                                : survey_record (self, type, &record, error)))
      return FALSE;
  }
  return TRUE;
}

static gboolean
check_packing (Loader *self, const KpChunk *chunk, GError **error)
{
  self->unpacked_size += MIN (kp_chunk_get_size (chunk), KP_CHUNK_MAX_SIZE);
  return (self->unpacked_size <=
              KP_CHUNK_MAX_SIZE + (guint64) KP_FORMAT_MAX_PACKING_RATIO * self->file.size &&
          self->n_measurements <= MAX_FREE_EVENTS + self->file.size) ||
         kp_fail (
             error, KP_ERROR_LIMIT,
             "it unpacks to far more than any recording of its size; check where it came from");
}

static void
release_pages (Loader *self)
{
  if (self->options->is_mapped)
    kp_file_release_pages (self->file.data, self->file.size);
  self->released_offset = self->file.offset;
}

static gboolean
read_chunks (Loader *self, gsize from_offset, gsize to_offset, GError **error)
{
  KpChunk chunk;

  self->file.offset = self->chunk_offset = from_offset;
  self->skipped_bytes = 0;
  release_pages (self);
  while (self->file.offset < to_offset &&
         kp_chunk_next (&self->file, &chunk, &self->skipped_bytes)) {
    if (chunk.type == KP_CHUNK_RECORDS) {
      if (!read_records (self, &chunk, NULL))
        self->skipped_bytes += chunk.stored.size;
      if (!(self->records != NULL ? kp_records_check (self->records, error)
                                  : check_packing (self, &chunk, error)))
        return FALSE;
    } else if (chunk.flags & KP_CHUNK_REQUIRED) {
      return kp_fail (
          error, KP_ERROR_UNSUPPORTED,
          "it needs chunks of type %u, which this kvmprof doesn't know; upgrade kvmprof",
          chunk.type);
    }
    self->chunk_offset = self->file.offset;
    if (self->file.offset - self->released_offset > RELEASE_SIZE)
      release_pages (self);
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

gboolean
kp_profile_has_magic (GBytes *file)
{
  const KpCursor bytes = kp_cursor_for_bytes (file);

  return kp_cursor_starts_with (&bytes, KP_FORMAT_MAGIC, strlen (KP_FORMAT_MAGIC));
}

static gboolean
survey (Loader *self, GError **error)
{
  guint32 version = KP_FORMAT_VERSION;

  if (!kp_cursor_starts_with (&self->file, KP_FORMAT_MAGIC, strlen (KP_FORMAT_MAGIC)))
    return kp_fail (error, KP_ERROR_MALFORMED,
                    "not a kvmprof profile; give a file that 'kvmprof record' saved");
  self->file.offset = strlen (KP_FORMAT_MAGIC);
  if (kp_cursor_read_u32 (&self->file, &version, NULL) && version != KP_FORMAT_VERSION)
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "its format is version %u, and this kvmprof reads version %d; upgrade kvmprof",
                    version, KP_FORMAT_VERSION);
  self->first_offset = self->run_offset = self->file.offset;
  return read_chunks (self, self->file.offset, self->file.size, error) &&
         (self->saw_span ||
          kp_fail (error, KP_ERROR_MALFORMED,
                   "the profile is cut short or damaged, and no part of it is whole; copy or "
                   "record it again"));
}

static gboolean
read_measurements (Loader self, gsize *skipped_bytes, GError **error)
{
  const KpSpan range = kp_range_new (self.profile, self.options->from_ns, self.options->to_ns);
  g_autoptr (KpFold) fold =
      kp_fold_new (self.profile, range, self.options->detail, self.event_bytes);
  g_autoptr (KpMigration) migration = kp_migration_new (self.profile, fold);
  g_autoptr (KpRecords) records = kp_records_new (self.profile, self.options, migration);

  self.records = records;
  if (!read_chunks (&self, self.first_offset, self.end_offset, error))
    return FALSE;
  kp_records_finish (records);
  kp_migration_finish (migration);
  kp_fold_finish (fold);
  *skipped_bytes = self.skipped_bytes;
  return TRUE;
}

KpProfile *
kp_profile_load_part (GBytes *file, const KpLoadOptions *options, GError **error)
{
  g_autoptr (KpProfile) profile = kp_profile_new ();
  Loader self = { profile, options, kp_cursor_for_bytes (file) };
  gsize skipped_bytes = 0;

  if (!survey (&self, error) || !read_measurements (self, &skipped_bytes, error))
    return NULL;
  release_pages (&self);
  note_losses (&self, MAX (self.skipped_bytes, skipped_bytes));
  kp_profile_label_threads (profile);
  return g_steal_pointer (&profile);
}

KpProfile *
kp_profile_load (GBytes *file, GError **error)
{
  return kp_profile_load_part (file, &(KpLoadOptions){ KP_DETAIL_ALL }, error);
}
