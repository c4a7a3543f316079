/* Joins the halves of a deferred call chain. With perf record --call-graph fp,defer, a sample has
 * only the kernel's frames. The program's follow in a record of their own, when the thread leaves
 * the kernel, and one such record serves all the samples since the thread entered it. */
#pragma once

#include "src/perfdata/file.h"

typedef struct _KpPerfStitcher KpPerfStitcher;

KpPerfStitcher *kp_perf_stitcher_new (KpPerfRecordFunc take, gpointer data);
void kp_perf_stitcher_free (KpPerfStitcher *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPerfStitcher, kp_perf_stitcher_free)

/* A KpPerfRecordFunc, for records in the order of time. A thread's deferred samples keep
 * that order among themselves. */
void kp_perf_stitcher_take (gpointer data, const KpPerfEvent *event, const KpPerfRecord *record);

/* Passes on the samples that still wait, with an empty deferred chain. */
void kp_perf_stitcher_finish (KpPerfStitcher *self);
