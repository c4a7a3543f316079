/* QEMU's own count of each disk's requests, which takes in the time that they queue inside it.
 * Asking holds up QEMU's main loop, so it is done only at a recording's two ends. */
#pragma once

#include "host/collect/subject.h"

typedef struct _KpQemuDisks KpQemuDisks;

/* @disks: of KpDisk. Returns: (nullable): NULL unless @vm is libvirt's. */
KpQemuDisks *kp_qemu_disks_new (KpCollection *vm, const GPtrArray *disks);
void kp_qemu_disks_free (KpQemuDisks *self);

/* Begins the reading for the start, or for the end. */
void kp_qemu_disks_ask (KpQemuDisks *self);

/* Feeds the disks that were read at both ends, and a gap if others are missing. */
void kp_qemu_disks_finish (KpQemuDisks *self);
