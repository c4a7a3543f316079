/* Makes the part of a guest's stack that lies above its kernel's: the process, and its program's
 * frames. Programs get only a share of the reader's time, so the kernel's stacks always go on. */
#pragma once

#include "kvm/reader/namer.h"

typedef struct _KpProgramStacker KpProgramStacker;

/* The arguments must outlive it. */
KpProgramStacker *kp_program_stacker_new (const KpReaderConfig *config, const KpTracker *tracker,
                                          KpNamer *namer);
void kp_program_stacker_free (KpProgramStacker *self);

/* For a snapshot that gives no stack. It must be of the tracker's kernel, as in the next. */
void kp_program_stacker_take_census (KpProgramStacker *self, const KpSnapshot *snapshot);

/* Appends to @frames, an array of KpFrame, whose strings hold until the next call.
 * @task: the one of @snapshot's that was running. @ip_gva: where, or 0 if that isn't known. */
void kp_program_stacker_build (KpProgramStacker *self, const KpSnapshot *snapshot,
                               const KpSnapshotTask *task, guint64 ip_gva, GArray *frames);
