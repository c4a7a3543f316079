/* Turns each sample into the guest's part of its stack. */
#pragma once

#include "kvm/reader/namer.h"

typedef struct _KpStacker KpStacker;

/* The arguments must outlive it. */
KpStacker *kp_stacker_new (const KpReaderConfig *config, const KpMachine *machine,
                           KpTracker *tracker, KpNamer *namer);
void kp_stacker_free (KpStacker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpStacker, kp_stacker_free)

/* Appends to @frames, an array of KpFrame, whose strings hold until the next call. */
void kp_stacker_build (KpStacker *self, const KpGuestSample *sample, GArray *frames);

/* The same for a task that is on no CPU, of the tracker's kernel. */
void kp_stacker_build_sleeper (KpStacker *self, const KpSnapshot *snapshot, GArray *frames);

/* Returns: (transfer full): the words, as guint64, that the kernel's calls from @outer down to
 * @inner have on the latest sample's stack. */
GArray *kp_stacker_read_calls (KpStacker *self, const char *outer, const char *inner);

const KpStackTally *kp_stacker_get_tally (const KpStacker *self);
