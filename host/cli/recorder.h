/* Saves one VM: joins its collection, its recording and its files. */
#pragma once

#include "host/cli/output.h"
#include "host/collect/collector.h"

typedef struct _KpRecorder KpRecorder;

/* @output, and @journal (nullable), must outlive the result. */
KpRecorder *kp_recorder_new (KpCollector *collector, KpVm *vm, guint64 duration_ns,
                             KpOutput *output, KpOutput *journal, GError **error);
void kp_recorder_free (KpRecorder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpRecorder, kp_recorder_free)

/* Returns: (transfer none) */
KpCollection *kp_recorder_get_collection (const KpRecorder *self);

/* Returns: whether it has ended, or has failed and set @error. */
gboolean kp_recorder_is_over (const KpRecorder *self, GError **error);

/* The signals that end a recording, caught in the default main context. */
typedef struct {
  gboolean has_come;
} KpStopSignal;

void kp_stop_signal_catch (KpStopSignal *self);

/* From here on, they end kvmprof at once. */
void kp_stop_signal_release (KpStopSignal *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpStopSignal, kp_stop_signal_release)
