#include "src/perfdata/record.h"

#include <string.h>

#include "src/base/text.h"

#define TRAILER_FIELDS                                                                             \
  (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | \
   PERF_SAMPLE_IDENTIFIER)
#define REGS_ABI_SIMD (1 << 2)    /* PERF_SAMPLE_REGS_ABI_SIMD, from Linux 7.3. */
#define BRANCH_COUNTERS (1 << 19) /* PERF_SAMPLE_BRANCH_COUNTERS, from Linux 6.8. */
#define MAX_COMM_LENGTH 64        /* Linux allows 15. */
#define MAX_PATH_LENGTH 4096
#define BUILD_ID_ROOM 20

static gboolean
read_header (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  return kp_cursor_read_u32 (bytes, &record->type, error) &&
         kp_cursor_read_u16 (bytes, &record->misc, error) &&
         kp_cursor_skip (bytes, sizeof (guint16), error);
}

gboolean
kp_perf_record_get_id (KpCursor bytes, const struct perf_event_attr *attr, guint64 *id)
{
  const gboolean is_outermost = (attr->sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
  const guint64 fields = is_outermost ? 0 : attr->sample_type;
  const guint64 before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
  const guint64 after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
  KpPerfRecord record;

  if ((!is_outermost && !(fields & PERF_SAMPLE_ID)) || !read_header (&bytes, &record, NULL))
    return FALSE;
  return (record.type == PERF_RECORD_SAMPLE
              ? kp_cursor_skip (&bytes, kp_perf_measure (fields & before), NULL)
              : attr->sample_id_all &&
                    kp_cursor_seek (&bytes, bytes.size - kp_perf_measure (fields & after) - 8,
                                    NULL)) &&
         kp_cursor_read_u64 (&bytes, id, NULL);
}

static gboolean
read_task (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  return kp_cursor_read_u32 (bytes, &record->pid, error) &&
         kp_cursor_read_u32 (bytes, &record->tid, error);
}

static gboolean
read_whereabouts (KpCursor *bytes, guint64 fields, KpPerfRecord *record, GError **error)
{
  return (!(fields & PERF_SAMPLE_TID) || read_task (bytes, record, error)) &&
         (!(fields & PERF_SAMPLE_TIME) || kp_cursor_read_u64 (bytes, &record->time_ns, error)) &&
         kp_cursor_skip (
             bytes,
             kp_perf_measure (fields & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)),
             error) &&
         (!(fields & PERF_SAMPLE_CPU) ||
          (kp_cursor_read_u32 (bytes, &record->cpu, error) && kp_cursor_skip (bytes, 4, error)));
}

/* Reads a count, then @lead bytes, then that many elements. */
static gboolean
read_counted (KpCursor *bytes, gsize lead, gsize element_size, KpCursor *elements, GError **error)
{
  guint64 n_elements;

  if (!kp_cursor_read_u64 (bytes, &n_elements, error) || !kp_cursor_skip (bytes, lead, error))
    return FALSE;
  if (n_elements > kp_cursor_remaining (bytes) / element_size)
    return kp_cursor_fail (bytes, error, "a sample claims more entries than it holds");
  return kp_cursor_read_slice (bytes, n_elements * element_size, elements, error);
}

static gboolean
read_counters (KpCursor *bytes, guint64 format, KpCursor *counters, GError **error)
{
  const gsize times = kp_perf_measure (format & KP_PERF_TIMES);
  const gsize counter =
      sizeof (guint64) + kp_perf_measure (format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));

  return format & PERF_FORMAT_GROUP
             ? read_counted (bytes, times, counter, counters, error)
             : kp_cursor_read_slice (bytes, times + counter, counters, error);
}

/* A chain whose user part is deferred ends in a marker and the cookie. */
static gboolean
read_chain (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  KpCursor end;
  guint64 marker;

  if (!read_counted (bytes, 0, sizeof (guint64), &record->sample.callchain, error))
    return FALSE;
  end = record->sample.callchain;
  if (kp_cursor_seek (&end, end.size - 2 * sizeof (guint64), NULL) &&
      kp_cursor_read_u64 (&end, &marker, NULL) && marker == KP_PERF_CONTEXT_DEFERRED)
    kp_cursor_read_u64 (&end, &record->sample.cookie, NULL);
  return TRUE;
}

/* The branches' counters, if any, follow the last branch. */
static gboolean
read_branches (KpCursor *bytes, guint64 options, KpCursor *calls, GError **error)
{
  const gsize size = KP_PERF_BRANCH_SIZE + kp_perf_measure (options & BRANCH_COUNTERS);
  KpCursor branches = { 0 };

  if (!read_counted (bytes, kp_perf_measure (options & PERF_SAMPLE_BRANCH_HW_INDEX), size,
                     &branches, error))
    return FALSE;
  if (options & PERF_SAMPLE_BRANCH_CALL_STACK)
    *calls = kp_cursor (branches.data, branches.size / size * KP_PERF_BRANCH_SIZE);
  return TRUE;
}

static gboolean
read_raw (KpCursor *bytes, KpCursor *raw, GError **error)
{
  guint32 size;

  return kp_cursor_read_u32 (bytes, &size, error) && kp_cursor_read_slice (bytes, size, raw, error);
}

static gboolean
skip_vector_regs (KpCursor *bytes, GError **error)
{
  struct {
    guint64 n_regs, n_words;
  } kinds[2];

  if (!kp_cursor_read_copy (bytes, kinds, sizeof kinds, error))
    return FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS (kinds); i++)
    if (!kp_cursor_skip (bytes,
                         MIN (kinds[i].n_regs, G_MAXUINT16) * MIN (kinds[i].n_words, G_MAXUINT16) *
                             sizeof (guint64),
                         error))
      return FALSE;
  return TRUE;
}

static gboolean
read_user_regs (KpCursor *bytes, guint64 mask, KpCursor *regs, GError **error)
{
  KpCursor values;
  guint64 abi;

  if (!kp_cursor_read_u64 (bytes, &abi, error) ||
      !kp_cursor_read_slice (bytes, abi != PERF_SAMPLE_REGS_ABI_NONE ? kp_perf_measure (mask) : 0,
                             &values, error))
    return FALSE;
  if (abi & PERF_SAMPLE_REGS_ABI_64)
    *regs = values;
  return !(abi & REGS_ABI_SIMD) || skip_vector_regs (bytes, error);
}

static gboolean
read_user_stack (KpCursor *bytes, KpCursor *stack, GError **error)
{
  guint64 size, valid_size;

  if (!kp_cursor_read_u64 (bytes, &size, error))
    return FALSE;
  if (size == 0)
    return TRUE;
  if (!kp_cursor_read_slice (bytes, size, stack, error) ||
      !kp_cursor_read_u64 (bytes, &valid_size, error))
    return FALSE;
  stack->size = MIN (size, valid_size);
  return TRUE;
}

/* The fields after the user stack are of no use here. */
static gboolean
read_sample (KpCursor *bytes, const struct perf_event_attr *attr, KpPerfRecord *record,
             GError **error)
{
  const guint64 fields = attr->sample_type;

  record->sample.read_format = attr->read_format;
  record->sample.regs_mask = attr->sample_regs_user;
  return (!(fields & PERF_SAMPLE_IDENTIFIER) || kp_cursor_skip (bytes, 8, error)) &&
         (!(fields & PERF_SAMPLE_IP) || kp_cursor_read_u64 (bytes, &record->sample.ip, error)) &&
         read_whereabouts (bytes, fields, record, error) &&
         (!(fields & PERF_SAMPLE_PERIOD) ||
          kp_cursor_read_u64 (bytes, &record->sample.period, error)) &&
         (!(fields & PERF_SAMPLE_READ) ||
          read_counters (bytes, attr->read_format, &record->sample.counters, error)) &&
         (!(fields & PERF_SAMPLE_CALLCHAIN) || read_chain (bytes, record, error)) &&
         (!(fields & PERF_SAMPLE_RAW) || read_raw (bytes, &record->sample.raw, error)) &&
         (!(fields & PERF_SAMPLE_BRANCH_STACK) ||
          read_branches (bytes, attr->branch_sample_type, &record->sample.calls, error)) &&
         (!(fields & PERF_SAMPLE_REGS_USER) ||
          read_user_regs (bytes, attr->sample_regs_user, &record->sample.user_regs, error)) &&
         (!(fields & PERF_SAMPLE_STACK_USER) ||
          read_user_stack (bytes, &record->sample.user_stack, error));
}

static gboolean
read_text (KpCursor *bytes, gsize max_length, const char **text, GError **error)
{
  return kp_cursor_read_string (bytes, text, error) &&
         (strlen (*text) <= max_length ||
          kp_cursor_fail (bytes, error, "a name is longer than %zu bytes", max_length));
}

/* In MMAP2, the device and inode or else the build ID, then the protection and flags. */
static gboolean
read_file_identity (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  struct {
    union {
      struct {
        guint64 device, inode, generation;
      };
      struct {
        guint8 id_size, reserved[3], id[BUILD_ID_ROOM];
      };
    };
    guint32 protection, flags;
  } file;
  g_autofree char *build_id = NULL;

  G_STATIC_ASSERT (sizeof file == 32);
  if (!kp_cursor_read_copy (bytes, &file, sizeof file, error))
    return FALSE;
  if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
    build_id = kp_text_hex (file.id, MIN (file.id_size, BUILD_ID_ROOM));
    g_strlcpy (record->map.build_id, build_id, sizeof record->map.build_id);
  } else {
    record->map.inode = file.inode;
  }
  return TRUE;
}

static gboolean
read_map (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  record->map.is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
  return read_task (bytes, record, error) &&
         kp_cursor_read_u64 (bytes, &record->map.start, error) &&
         kp_cursor_read_u64 (bytes, &record->map.size, error) &&
         kp_cursor_read_u64 (bytes, &record->map.file_offset, error) &&
         (record->type == PERF_RECORD_MMAP || read_file_identity (bytes, record, error)) &&
         read_text (bytes, MAX_PATH_LENGTH, &record->map.path, error);
}

static gboolean
read_kernel_symbol (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  guint32 size;
  guint16 flags;

  if (!kp_cursor_read_u64 (bytes, &record->map.start, error) ||
      !kp_cursor_read_u32 (bytes, &size, error) || !kp_cursor_skip (bytes, 2, error) ||
      !kp_cursor_read_u16 (bytes, &flags, error))
    return FALSE;
  record->map.size = size;
  record->map.is_code = !(flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
  return read_text (bytes, MAX_PATH_LENGTH, &record->map.path, error);
}

static gboolean
read_side_band (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  switch (record->type) {
  case PERF_RECORD_MMAP:
  case PERF_RECORD_MMAP2:
    return read_map (bytes, record, error);
  case PERF_RECORD_KSYMBOL:
    return read_kernel_symbol (bytes, record, error);
  case PERF_RECORD_COMM:
    return read_task (bytes, record, error) &&
           read_text (bytes, MAX_COMM_LENGTH, &record->comm, error);
  case PERF_RECORD_FORK:
  case PERF_RECORD_EXIT:
    return kp_cursor_read_u32 (bytes, &record->pid, error) &&
           kp_cursor_read_u32 (bytes, &record->parent_pid, error) &&
           kp_cursor_read_u32 (bytes, &record->tid, error) &&
           kp_cursor_read_u32 (bytes, &record->parent_tid, error);
  case PERF_RECORD_LOST:
    return kp_cursor_skip (bytes, 8, error) && kp_cursor_read_u64 (bytes, &record->n_lost, error);
  case PERF_RECORD_LOST_SAMPLES:
    return kp_cursor_read_u64 (bytes, &record->n_lost, error);
  case KP_PERF_RECORD_DEFERRED_CHAIN:
    return kp_cursor_read_u64 (bytes, &record->sample.cookie, error) &&
           read_counted (bytes, 0, sizeof (guint64), &record->sample.deferred_chain, error);
  default:
    return TRUE;
  }
}

gboolean
kp_perf_record_parse (KpCursor bytes, const struct perf_event_attr *attr, KpPerfRecord *record,
                      GError **error)
{
  const guint64 trailer_fields = attr->sample_id_all ? attr->sample_type & TRAILER_FIELDS : 0;
  KpCursor trailer = bytes;

  memset (record, 0, sizeof *record);
  if (!read_header (&bytes, record, error))
    return FALSE;
  if (record->type == PERF_RECORD_SAMPLE)
    return read_sample (&bytes, attr, record, error);

  /* The trailer names the thread that wrote the record; the body, the one that it is about. */
  if (kp_cursor_seek (&trailer, bytes.size - kp_perf_measure (trailer_fields), NULL) &&
      trailer.offset >= bytes.offset)
    read_whereabouts (&trailer, trailer_fields, record, NULL);
  return read_side_band (&bytes, record, error);
}

static const char **
get_text (KpPerfRecord *self)
{
  if (self->type == PERF_RECORD_MMAP || self->type == PERF_RECORD_MMAP2 ||
      self->type == PERF_RECORD_KSYMBOL)
    return &self->map.path;
  return self->type == PERF_RECORD_COMM ? &self->comm : NULL;
}

KpPerfRecord *
kp_perf_record_copy (const KpPerfRecord *self, gsize *size)
{
  KpPerfRecord moved = *self;
  const char **text = get_text (&moved);
  KpCursor *const parts[] = {
    &moved.sample.counters, &moved.sample.callchain, &moved.sample.deferred_chain,
    &moved.sample.calls,    &moved.sample.user_regs, &moved.sample.user_stack,
    &moved.sample.raw
  };
  const gsize n_parts =
      self->type == PERF_RECORD_SAMPLE || self->type == KP_PERF_RECORD_DEFERRED_CHAIN
          ? G_N_ELEMENTS (parts)
          : 0;
  const gsize text_size = text != NULL ? strlen (*text) + 1 : 0;
  KpPerfRecord *copy;
  guint8 *room;

  *size = sizeof *copy + text_size;
  for (gsize i = 0; i < n_parts; i++)
    *size += parts[i]->size;
  copy = g_malloc (*size);
  room = (guint8 *) (copy + 1);

  if (text != NULL)
    *text = memcpy (room, *text, text_size);
  for (gsize i = 0; i < n_parts; room += parts[i++]->size)
    if (parts[i]->size > 0)
      parts[i]->data = memcpy (room, parts[i]->data, parts[i]->size);
  *copy = moved;
  return copy;
}
