/* QEMU's own count of each disk's requests, which takes in the time that they queue inside it.
 * Asking holds up QEMU's main loop, so it is done only at a recording's two ends. A thread does
 * that, since the monitor of a hung VM doesn't answer. */
#pragma once

#include "host/qemu/disks.h"
#include "src/profile/writer.h"

typedef struct _KpQemuDisks KpQemuDisks;

/* Begins a reading, and returns at once. */
KpQemuDisks *kp_qemu_disks_ask (KpDomain *domain, const GPtrArray *disks, int patience_ms);
void kp_qemu_disks_free (KpQemuDisks *self);

/* Returns: how many disks were answered for in time. */
guint kp_qemu_disks_await (KpQemuDisks *self);

/* Adds what each disk has gained since @first, waiting a little for @last.
 * Returns: FALSE if a reading failed or came late. */
gboolean kp_qemu_disks_write (KpQemuDisks *first, KpQemuDisks *last, KpWriter *writer);
