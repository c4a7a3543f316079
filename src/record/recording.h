/* Turns one VM's inputs into its profile. It touches nothing, not even a clock, so the same inputs
 * always give the same bytes. Inputs that are late, lost or out of order break no sum. */
#pragma once

#include "src/profile/sink.h"
#include "src/record/input.h"

typedef struct _KpRecording KpRecording;

KpRecording *kp_recording_new (KpSink sink);
void kp_recording_free (KpRecording *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpRecording, kp_recording_free)

void kp_recording_feed (KpRecording *self, const KpInput *input);

/* Returns: a feed that calls kp_recording_feed(). */
KpFeed kp_recording_get_feed (KpRecording *self);

/* Returns: (transfer none) (nullable): how the sink failed. Inputs are ignored from then on. */
const GError *kp_recording_get_error (const KpRecording *self);
