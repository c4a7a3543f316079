#include "src/perfdata/record.h"

#include <string.h>

#define TRAILER_FIELDS                                                                             \
  (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)
#define KNOWN_FIELDS                                                                               \
  (TRAILER_FIELDS | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW |                     \
   PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

static gboolean
read_header (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  return kp_cursor_read_u32 (bytes, &record->type, error) &&
         kp_cursor_read_u16 (bytes, &record->misc, error) &&
         kp_cursor_skip (bytes, sizeof (guint16), error);
}

gboolean
kp_perf_record_get_id (KpCursor bytes, guint64 *id)
{
  KpPerfRecord record;

  return read_header (&bytes, &record, NULL) &&
         (record.type == PERF_RECORD_SAMPLE || kp_cursor_seek (&bytes, bytes.size - 8, NULL)) &&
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
         (!(fields & PERF_SAMPLE_CPU) ||
          (kp_cursor_read_u32 (bytes, &record->cpu, error) && kp_cursor_skip (bytes, 4, error)));
}

static gboolean
read_callchain (KpCursor *bytes, KpCursor *callchain, GError **error)
{
  guint64 n_addresses;

  if (!kp_cursor_read_u64 (bytes, &n_addresses, error))
    return FALSE;
  if (n_addresses > kp_cursor_remaining (bytes) / sizeof (guint64))
    return kp_cursor_fail (bytes, error, "a sample claims more frames than it holds");
  return kp_cursor_read_slice (bytes, n_addresses * sizeof (guint64), callchain, error);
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

  return kp_cursor_read_u64 (bytes, &abi, error) &&
         (abi == PERF_SAMPLE_REGS_ABI_NONE ||
          kp_cursor_read_slice (bytes, __builtin_popcountll (mask) * sizeof (guint64), regs,
                                error));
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

static gboolean
read_sample (KpCursor *bytes, const KpPerfLayout *layout, KpPerfRecord *record, GError **error)
{
  const guint64 fields = layout->sample_type;

  return (!(fields & PERF_SAMPLE_IDENTIFIER) || kp_cursor_skip (bytes, 8, error)) &&
         (!(fields & PERF_SAMPLE_IP) || kp_cursor_read_u64 (bytes, &record->sample.ip, error)) &&
         read_whereabouts (bytes, fields, record, error) &&
         (!(fields & PERF_SAMPLE_CALLCHAIN) ||
          read_callchain (bytes, &record->sample.callchain, error)) &&
         (!(fields & PERF_SAMPLE_RAW) || read_raw (bytes, &record->sample.raw, error)) &&
         (!(fields & PERF_SAMPLE_REGS_USER) ||
          read_user_regs (bytes, layout->regs_mask, &record->sample.user_regs, error)) &&
         (!(fields & PERF_SAMPLE_STACK_USER) ||
          read_user_stack (bytes, &record->sample.user_stack, error));
}

static gboolean
read_mmap2 (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  return read_task (bytes, record, error) &&
         kp_cursor_read_u64 (bytes, &record->mmap2.start, error) &&
         kp_cursor_read_u64 (bytes, &record->mmap2.size, error) &&
         kp_cursor_read_u64 (bytes, &record->mmap2.file_offset, error) &&
         kp_cursor_skip (bytes, 8, error) && /* The device. */
         kp_cursor_read_u64 (bytes, &record->mmap2.inode, error) &&
         kp_cursor_skip (bytes, 16, error) && /* The inode's generation, protection and flags. */
         kp_cursor_read_string (bytes, &record->mmap2.path, error);
}

static gboolean
read_side_band (KpCursor *bytes, KpPerfRecord *record, GError **error)
{
  switch (record->type) {
  case PERF_RECORD_MMAP2:
    return read_mmap2 (bytes, record, error);
  case PERF_RECORD_COMM:
    return read_task (bytes, record, error) && kp_cursor_read_string (bytes, &record->comm, error);
  case PERF_RECORD_FORK:
  case PERF_RECORD_EXIT:
    return kp_cursor_read_u32 (bytes, &record->pid, error) && kp_cursor_skip (bytes, 4, error) &&
           kp_cursor_read_u32 (bytes, &record->tid, error) &&
           kp_cursor_read_u32 (bytes, &record->parent_tid, error);
  case PERF_RECORD_LOST:
    return kp_cursor_skip (bytes, 8, error) && kp_cursor_read_u64 (bytes, &record->n_lost, error);
  default:
    return TRUE;
  }
}

gboolean
kp_perf_record_parse (KpCursor bytes, const KpPerfLayout *layout, KpPerfRecord *record,
                      GError **error)
{
  const gsize trailer_size = __builtin_popcountll (layout->sample_type & TRAILER_FIELDS) * 8UL;
  KpCursor trailer = bytes;

  memset (record, 0, sizeof *record);
  if (layout->sample_type & ~(guint64) KNOWN_FIELDS)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "samples have fields that kvmprof can't read");
  if (!read_header (&bytes, record, error))
    return FALSE;
  if (record->type == PERF_RECORD_SAMPLE)
    return read_sample (&bytes, layout, record, error);

  /* The trailer names the thread that wrote the record; the body, the one that it is about. */
  return kp_cursor_seek (&trailer, bytes.size - trailer_size, error) &&
         read_whereabouts (&trailer, layout->sample_type, record, error) &&
         read_side_band (&bytes, record, error);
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
  if (self->type == PERF_RECORD_MMAP2)
    return &self->mmap2.path;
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
  const guint mode = self->misc & PERF_RECORD_MISC_CPUMODE_MASK;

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
    if (number == arch->perf_pc_reg)
      regs->pc = value;
    if (arch->dwarf_of_perf_reg[number] >= 0)
      kp_regs_set (regs, arch->dwarf_of_perf_reg[number], value);
  }
  return kp_regs_has (regs, arch->sp_reg);
}

guint
kp_perf_sample_get_kernel_chain (const KpPerfRecord *self, guint64 addresses[PERF_MAX_STACK_DEPTH])
{
  KpCursor chain = self->sample.callchain;
  guint64 context = 0;
  guint64 address;
  guint n_addresses = 0;

  while (n_addresses < PERF_MAX_STACK_DEPTH && kp_cursor_read_u64 (&chain, &address, NULL)) {
    if (address >= PERF_CONTEXT_MAX)
      context = address;
    else if (context == PERF_CONTEXT_KERNEL)
      addresses[n_addresses++] = address;
  }
  return n_addresses;
}
