/* A VM's disk requests. Only QEMU counts them, and asking it holds up its main loop. So it is asked
 * seldom, and in between the kernel's count of its I/O carries the last answer forward. It is asked
 * in the background, since a VM may never answer. */
#pragma once

#include "host/top/load.h"

typedef struct _KpDiskMeter KpDiskMeter;

/* @uri: (nullable) */
KpDiskMeter *kp_disk_meter_new (const KpVm *vm, const char *uri);
void kp_disk_meter_free (KpDiskMeter *self);

/* Unless the VM @may_be_busy, it is taken to have made no request since the last refresh. */
void kp_disk_meter_refresh (KpDiskMeter *self, gboolean may_be_busy);

/* Fills in the time between the last two refreshes, unless an answer is overdue at @deadline_us. */
void kp_disk_meter_collect (KpDiskMeter *self, gint64 deadline_us, KpLoad *load);
