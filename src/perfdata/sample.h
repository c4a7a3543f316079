/* What a decoded sample holds: its registers, its callers and its counters. */
#pragma once

#include "src/arch/arch.h"
#include "src/perfdata/record.h"

gboolean kp_perf_sample_is_in_guest (const KpPerfRecord *self);

/* Returns: FALSE if the sample has no user registers. */
gboolean kp_perf_sample_get_regs (const KpPerfRecord *self, const KpArch *arch, KpRegs *regs);

/* @context: PERF_CONTEXT_KERNEL or PERF_CONTEXT_USER.
 * Returns: how many of its addresses were put into @addresses, leaf first. */
guint kp_perf_sample_get_chain (const KpPerfRecord *self, guint64 context,
                                guint64 addresses[PERF_MAX_STACK_DEPTH]);

/* Gives where a call in progress was made, and where it went. The newest has @index 0.
 * Returns: FALSE after the last. */
gboolean kp_perf_sample_get_call (const KpPerfRecord *self, guint index, guint64 *from,
                                  guint64 *to);

/* Returns: FALSE after the last, and for counters that were recorded without their ids. */
gboolean kp_perf_sample_get_counter (const KpPerfRecord *self, guint index, guint64 *id,
                                     guint64 *value);
