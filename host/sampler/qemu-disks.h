/* QEMU's own count of each disk's requests, which takes in the time that they queue inside it.
 * A thread asks libvirt for it, since the monitor of a hung VM doesn't answer. */
#pragma once

#include "host/target/disks.h"
#include "src/profile/writer.h"

typedef struct _KpQemuDisks KpQemuDisks;

KpQemuDisks *kp_qemu_disks_new (KpDomain *domain, const GPtrArray *disks);
void kp_qemu_disks_free (KpQemuDisks *self);

/* Has the counters read again, and returns at once. The first reading is the baseline. */
void kp_qemu_disks_ask (KpQemuDisks *self);

/* Waits a little for the last answer. Returns: FALSE if libvirt has stopped giving counts. */
gboolean kp_qemu_disks_await (KpQemuDisks *self);

/* Adds what the answers so far have gained. */
void kp_qemu_disks_write (KpQemuDisks *self, KpWriter *writer);
