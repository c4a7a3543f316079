/* Puts a perf.data's records into the order of time. perf empties one CPU's buffer after another,
 * in rounds, so a record may be older than those of the round before, but not than any earlier. */
#pragma once

#include "src/perfdata/file.h"

typedef struct _KpPerfSorter KpPerfSorter;

KpPerfSorter *kp_perf_sorter_new (KpPerfRecordFunc take, gpointer data);
void kp_perf_sorter_free (KpPerfSorter *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPerfSorter, kp_perf_sorter_free)

/* Copies @record, and unless @has_lasting_bytes also what it points to. */
void kp_perf_sorter_add (KpPerfSorter *self, const KpPerfEvent *event, const KpPerfRecord *record,
                         gboolean has_lasting_bytes);
void kp_perf_sorter_end_round (KpPerfSorter *self);
void kp_perf_sorter_finish (KpPerfSorter *self);
