/* Turns the counters that were read with a sample, as by perf record -e '{a,b}:S', into a sample of
 * each. Its period is what the counter has gained since it was last read. */
#pragma once

#include "src/perfdata/file.h"

typedef struct _KpPerfCounts KpPerfCounts;

/* @header must outlive it. */
KpPerfCounts *kp_perf_counts_new (const KpPerfHeader *header, KpPerfRecordFunc take, gpointer data);
void kp_perf_counts_free (KpPerfCounts *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPerfCounts, kp_perf_counts_free)

/* A KpPerfRecordFunc, for records in the order of time. All others are passed on as they are. */
void kp_perf_counts_take (gpointer data, const KpPerfEvent *event, const KpPerfRecord *record);
