/* Measures the guest's requests. Counts, bytes and time are its own, read at each poll; how they
 * are spread comes from the sights that BPF has taken since the last. */
#pragma once

#include "kvm/reader/linux/tracker.h"
#include "kvm/wire/messages.h"

typedef struct _KpDiskMeter KpDiskMeter;

/* @tracker and @link must outlive it. */
KpDiskMeter *kp_disk_meter_new (const KpMachine *machine, KpTracker *tracker, KpLink *link);
void kp_disk_meter_free (KpDiskMeter *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpDiskMeter, kp_disk_meter_free)

void kp_disk_meter_add_sight (KpDiskMeter *self, const guint8 *bytes, gsize size);

/* Queues the answer. Returns: FALSE, with none, if the guest has just been reset. */
gboolean kp_disk_meter_poll (KpDiskMeter *self);
