/* A VM's network traffic, from what the kernel counts of its taps. */
#pragma once

#include "host/top/load.h"

typedef struct _KpNetMeter KpNetMeter;

KpNetMeter *kp_net_meter_new (const KpVm *vm);
void kp_net_meter_free (KpNetMeter *self);

/* Returns: (transfer full): holds one reading of each network namespace, for all its VMs. */
GHashTable *kp_net_meter_new_round (void);

/* Fills in the time since the last call, if the VM has had a tap throughout. */
void kp_net_meter_read (KpNetMeter *self, GHashTable *round, KpLoad *load);
