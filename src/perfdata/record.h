/* Decodes the records that perf events write. Pointers in a record lead into its own bytes. */
#pragma once

#include <linux/perf_event.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"

typedef struct {
  guint32 type; /* PERF_RECORD_*; only the common fields are set for a type not listed below. */
  guint16 misc;
  guint32 pid;
  guint32 tid;
  guint32 cpu;
  guint64 time_ns;
  union {
    struct {
      guint64 ip;
      guint64 period; /* 0 if it isn't recorded. */
      KpCursor callchain;
      KpCursor raw;
      KpCursor user_regs; /* Empty for a kernel thread, and for a 32-bit process. */
      KpCursor user_stack;
    } sample;
    struct {
      guint64 start;
      guint64 size;
      guint64 file_offset;
      guint64 inode;     /* 0 if it isn't recorded. */
      const char *path;  /* For PERF_RECORD_KSYMBOL, the function. */
      char build_id[41]; /* Empty if it isn't recorded. */
      gboolean is_code;  /* For PERF_RECORD_KSYMBOL, whether it came rather than went. */
    } map;               /* Of PERF_RECORD_MMAP, MMAP2 and KSYMBOL. */
    const char *comm;
    struct {
      guint32 parent_pid;
      guint32 parent_tid;
    }; /* Of a fork. */
    guint64 n_lost;
  };
} KpPerfRecord;

/* Reads the id of the event that wrote a whole record. @attr: that of any event recorded. */
gboolean kp_perf_record_get_id (KpCursor bytes, const struct perf_event_attr *attr, guint64 *id);

gboolean kp_perf_record_parse (KpCursor bytes, const struct perf_event_attr *attr,
                               KpPerfRecord *record, GError **error);

/* Returns: (transfer full): one block for g_free(), of @size bytes, that borrows nothing. */
KpPerfRecord *kp_perf_record_copy (const KpPerfRecord *self, gsize *size);

static inline guint
kp_perf_record_get_mode (const KpPerfRecord *self)
{
  return self->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

gboolean kp_perf_sample_is_in_guest (const KpPerfRecord *self);

/* Returns: FALSE if the sample has no user registers. */
gboolean kp_perf_sample_get_regs (const KpPerfRecord *self, guint64 regs_mask, const KpArch *arch,
                                  KpRegs *regs);

/* @context: PERF_CONTEXT_KERNEL or PERF_CONTEXT_USER.
 * Returns: how many of its addresses were put into @addresses, leaf first. */
guint kp_perf_sample_get_chain (const KpPerfRecord *self, guint64 context,
                                guint64 addresses[PERF_MAX_STACK_DEPTH]);
