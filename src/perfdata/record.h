/* Decodes the records that perf events write. Pointers in a record lead into its own bytes. */
#pragma once

#include <linux/perf_event.h>

#include "src/base/cursor.h"

/* These came with Linux 6.19, and are the newest that kvmprof knows. */
#define KP_PERF_RECORD_DEFERRED_CHAIN 22
#define KP_PERF_CONTEXT_DEFERRED ((guint64) -640)

#define KP_PERF_BRANCH_SIZE 24
#define KP_PERF_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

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
      guint64 read_format;
      KpCursor counters; /* Those that were read with it, laid out as @read_format says. */
      KpCursor callchain;
      guint64 cookie; /* What ties a sample to its deferred chain; 0 if it has none. */
      KpCursor deferred_chain;
      KpCursor raw;
      KpCursor calls; /* The branch stack, if it is one of the calls in progress. */
      guint64 regs_mask;
      KpCursor user_regs; /* Empty for a kernel thread, and for a 32-bit process. */
      KpCursor user_stack;
    } sample; /* And of KP_PERF_RECORD_DEFERRED_CHAIN, which has only a cookie and that chain. */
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

/* Returns: the size of the @fields that a mask has chosen, which take eight bytes each. */
static inline gsize
kp_perf_measure (guint64 fields)
{
  return __builtin_popcountll (fields) * sizeof (guint64);
}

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
