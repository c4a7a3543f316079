/* perf makes up records, with no time, for the threads and mappings that were there before it. With
 * --tail-synthesize they follow the samples that need them. So one reading of the file gathers
 * them, and the next takes them first. */
#pragma once

#include "src/perfdata/file.h"

typedef struct _KpPerfLatecomers KpPerfLatecomers;

KpPerfLatecomers *kp_perf_latecomers_new (void);
void kp_perf_latecomers_free (KpPerfLatecomers *self);

/* For each record that follows a sample. Returns: whether it is one that has been taken already. */
gboolean kp_perf_latecomers_note (KpPerfLatecomers *self, const KpPerfEvent *event,
                                  const KpPerfRecord *record);

gboolean kp_perf_latecomers_are_any (const KpPerfLatecomers *self);

/* Calls @take for each, as the second reading begins, with @event as its event. */
void kp_perf_latecomers_replay (KpPerfLatecomers *self, const KpPerfEvent *event,
                                KpPerfRecordFunc take, gpointer data);
