#include "src/perfdata/record.h"

#include <string.h>

#include "src/base/text.h"

#define TRAILER_FIELDS                                                                             \
  (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | \
   PERF_SAMPLE_IDENTIFIER)
#define BRANCH_SIZE 24
#define BRANCH_COUNTERS (1 << 19) /* PERF_SAMPLE_BRANCH_COUNTERS, from Linux 6.8. */
#define MAX_COMM_LENGTH 64        /* Linux allows 15. */
#define MAX_PATH_LENGTH 4096
#define BUILD_ID_ROOM 20

/* Each of @fields takes eight bytes. */
static gsize
measure (guint64 fields)
{
  return __builtin_popcountll (fields) * sizeof (guint64);
}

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
              ? kp_cursor_skip (&bytes, measure (fields & before), NULL)
              : attr->sample_id_all &&
                    kp_cursor_seek (&bytes, bytes.size - measure (fields & after) - 8, NULL)) &&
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
             bytes, measure (fields & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)),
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
skip_counters (KpCursor *bytes, guint64 format, GError **error)
{
  const gsize times =
      measure (format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
  const gsize counter = sizeof (guint64) + measure (format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
  KpCursor unused;

  return format & PERF_FORMAT_GROUP ? read_counted (bytes, times, counter, &unused, error)
                                    : kp_cursor_skip (bytes, times + counter, error);
}

static gboolean
skip_branches (KpCursor *bytes, guint64 options, GError **error)
{
  KpCursor unused;

  return read_counted (bytes, measure (options & PERF_SAMPLE_BRANCH_HW_INDEX),
                       BRANCH_SIZE + measure (options & BRANCH_COUNTERS), &unused, error);
}

static gboolean
read_raw (KpCursor *bytes, KpCursor *raw, GError **error)
{
  guint32 size;

  return kp_cursor_read_u32 (bytes, &size, error) && kp_cursor_read_slice (bytes, size, raw, error);
}

static gboolean
read_user_regs (KpCursor *bytes, guint64 mask, KpCursor *regs, GError **error)
{
  guint64 abi;

  if (!kp_cursor_read_u64 (bytes, &abi, error))
    return FALSE;
  if (abi == PERF_SAMPLE_REGS_ABI_64)
    return kp_cursor_read_slice (bytes, measure (mask), regs, error);
  return abi == PERF_SAMPLE_REGS_ABI_NONE || kp_cursor_skip (bytes, measure (mask), error);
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

  return (!(fields & PERF_SAMPLE_IDENTIFIER) || kp_cursor_skip (bytes, 8, error)) &&
         (!(fields & PERF_SAMPLE_IP) || kp_cursor_read_u64 (bytes, &record->sample.ip, error)) &&
         read_whereabouts (bytes, fields, record, error) &&
         (!(fields & PERF_SAMPLE_PERIOD) ||
          kp_cursor_read_u64 (bytes, &record->sample.period, error)) &&
         (!(fields & PERF_SAMPLE_READ) || skip_counters (bytes, attr->read_format, error)) &&
         (!(fields & PERF_SAMPLE_CALLCHAIN) ||
          read_counted (bytes, 0, sizeof (guint64), &record->sample.callchain, error)) &&
         (!(fields & PERF_SAMPLE_RAW) || read_raw (bytes, &record->sample.raw, error)) &&
         (!(fields & PERF_SAMPLE_BRANCH_STACK) ||
          skip_branches (bytes, attr->branch_sample_type, error)) &&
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
  if (kp_cursor_seek (&trailer, bytes.size - measure (trailer_fields), NULL) &&
      trailer.offset >= bytes.offset)
    read_whereabouts (&trailer, trailer_fields, record, NULL);
  return read_side_band (&bytes, record, error);
}

static void
adopt_bytes (KpCursor *bytes, guint8 **room)
{
  if (bytes->size > 0)
    bytes->data = memcpy (*room, bytes->data, bytes->size);
  *room += bytes->size;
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
  const char *const *text = get_text ((KpPerfRecord *) self);
  gsize extra = text != NULL ? strlen (*text) + 1 : 0;
  KpPerfRecord *copy;
  guint8 *room;

  if (self->type == PERF_RECORD_SAMPLE)
    extra = self->sample.callchain.size + self->sample.raw.size + self->sample.user_regs.size +
            self->sample.user_stack.size;
  *size = sizeof *copy + extra;
  copy = g_malloc (*size);
  *copy = *self;
  room = (guint8 *) (copy + 1);

  if (text != NULL) {
    *get_text (copy) = memcpy (room, *text, extra);
  } else if (self->type == PERF_RECORD_SAMPLE) {
    adopt_bytes (&copy->sample.callchain, &room);
    adopt_bytes (&copy->sample.user_regs, &room);
    adopt_bytes (&copy->sample.user_stack, &room);
    adopt_bytes (&copy->sample.raw, &room);
  }
  return copy;
}

gboolean
kp_perf_sample_is_in_guest (const KpPerfRecord *self)
{
  const guint mode = kp_perf_record_get_mode (self);

  return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

gboolean
kp_perf_sample_get_regs (const KpPerfRecord *self, guint64 regs_mask, const KpArch *arch,
                         KpRegs *regs)
{
  KpCursor values = self->sample.user_regs;

  *regs = (KpRegs){ 0 };
  for (guint number = 0; number < arch->n_perf_regs; number++) {
    guint64 value;

    if ((regs_mask >> number & 1) == 0)
      continue;
    if (!kp_cursor_read_u64 (&values, &value, NULL))
      return FALSE;
    kp_regs_set_by_perf_number (regs, arch, number, value);
  }
  return kp_regs_has (regs, arch->sp_reg);
}

guint
kp_perf_sample_get_chain (const KpPerfRecord *self, guint64 context,
                          guint64 addresses[PERF_MAX_STACK_DEPTH])
{
  KpCursor chain = self->sample.callchain;
  /* Some tools leave out the first marker. */
  guint64 current = kp_perf_record_get_mode (self) == PERF_RECORD_MISC_KERNEL ? PERF_CONTEXT_KERNEL
                                                                              : PERF_CONTEXT_USER;
  guint64 address;
  guint n_addresses = 0;

  while (n_addresses < PERF_MAX_STACK_DEPTH && kp_cursor_read_u64 (&chain, &address, NULL)) {
    if (address >= PERF_CONTEXT_MAX)
      current = address;
    else if (current == context)
      addresses[n_addresses++] = address;
  }
  return n_addresses;
}
