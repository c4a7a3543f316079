/* Decodes the records that perf events write. Pointers in a record lead into its own bytes. */
#pragma once

#include <linux/perf_event.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"

/* The part of an event's attributes that shapes its records. sample_id_all must be set. */
typedef struct {
  guint64 sample_type;
  guint64 regs_mask;
} KpPerfLayout;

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
      KpCursor callchain;
      KpCursor raw;
      KpCursor user_regs; /* Empty for a kernel thread. */
      KpCursor user_stack;
    } sample;
    struct {
      guint64 start;
      guint64 size;
      guint64 file_offset;
      guint64 inode;
      const char *path;
    } mmap2;
    const char *comm;
    guint32 parent_tid; /* Of a fork. */
    guint64 n_lost;
  };
} KpPerfRecord;

/* Reads the PERF_SAMPLE_IDENTIFIER of a whole record, which tells its layout. */
gboolean kp_perf_record_get_id (KpCursor bytes, guint64 *id);

gboolean kp_perf_record_parse (KpCursor bytes, const KpPerfLayout *layout, KpPerfRecord *record,
                               GError **error);

/* Returns: (transfer full): one block for g_free(), of @size bytes, that borrows nothing. */
KpPerfRecord *kp_perf_record_copy (const KpPerfRecord *self, gsize *size);

gboolean kp_perf_sample_is_in_guest (const KpPerfRecord *self);

/* Returns: FALSE if the sample has no user registers. */
gboolean kp_perf_sample_get_regs (const KpPerfRecord *self, guint64 regs_mask, const KpArch *arch,
                                  KpRegs *regs);

/* Returns: how many of the host kernel's addresses were put into @addresses, leaf first. */
guint kp_perf_sample_get_kernel_chain (const KpPerfRecord *self,
                                       guint64 addresses[PERF_MAX_STACK_DEPTH]);
