/* A VM's disk requests, from libvirt. It asks in the background, since a VM may never answer. */
#pragma once

#include "host/top/load.h"

typedef struct _KpDiskMeter KpDiskMeter;

/* @uri: (nullable) */
KpDiskMeter *kp_disk_meter_new (const KpVm *vm, const char *uri);
void kp_disk_meter_free (KpDiskMeter *self);

/* Unless the VM @may_be_busy, it is spared the question and taken to have made no request. */
void kp_disk_meter_ask (KpDiskMeter *self, gboolean may_be_busy);

/* Fills in the time between the last two answers, if the last comes by @deadline_us. */
void kp_disk_meter_collect (KpDiskMeter *self, gint64 deadline_us, KpLoad *load);
