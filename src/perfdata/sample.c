#include "src/perfdata/sample.h"

gboolean
kp_perf_sample_is_in_guest (const KpPerfRecord *self)
{
  const guint mode = kp_perf_record_get_mode (self);

  return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

gboolean
kp_perf_sample_get_regs (const KpPerfRecord *self, const KpArch *arch, KpRegs *regs)
{
  KpCursor values = self->sample.user_regs;

  *regs = (KpRegs){ 0 };
  for (guint number = 0; number < arch->n_perf_regs; number++) {
    guint64 value;

    if ((self->sample.regs_mask >> number & 1) == 0)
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
  const gboolean is_deferred = context == PERF_CONTEXT_USER && self->sample.cookie != 0;
  KpCursor chain = is_deferred ? self->sample.deferred_chain : self->sample.callchain;
  /* Some tools leave out the first marker. */
  guint64 current = !is_deferred && kp_perf_record_get_mode (self) == PERF_RECORD_MISC_KERNEL
                        ? PERF_CONTEXT_KERNEL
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

gboolean
kp_perf_sample_get_call (const KpPerfRecord *self, guint index, guint64 *from, guint64 *to)
{
  KpCursor calls = self->sample.calls;

  return kp_cursor_skip (&calls, (gsize) index * KP_PERF_BRANCH_SIZE, NULL) &&
         kp_cursor_read_u64 (&calls, from, NULL) && kp_cursor_read_u64 (&calls, to, NULL);
}

/* A group has its times ahead of all its counters; a lone counter has them after its value. */
gboolean
kp_perf_sample_get_counter (const KpPerfRecord *self, guint index, guint64 *id, guint64 *value)
{
  const guint64 format = self->sample.read_format;
  const gsize times = format & PERF_FORMAT_GROUP ? 0 : kp_perf_measure (format & KP_PERF_TIMES);
  const gsize size = 2 * sizeof (guint64) + times + kp_perf_measure (format & PERF_FORMAT_LOST);
  KpCursor counters = self->sample.counters;

  return (format & PERF_FORMAT_ID) != 0 && kp_cursor_skip (&counters, index * size, NULL) &&
         kp_cursor_read_u64 (&counters, value, NULL) && kp_cursor_skip (&counters, times, NULL) &&
         kp_cursor_read_u64 (&counters, id, NULL);
}
