/* A VM's CPU time and exits, from the counters that the kernel keeps anyway. */
#pragma once

#include "host/top/load.h"
#include "kvm/probe/exit-counter.h"

typedef struct _KpCpuMeter KpCpuMeter;

/* @vm and @counter must outlive the result. */
KpCpuMeter *kp_cpu_meter_new (const KpVm *vm, KpExitCounter *counter);
void kp_cpu_meter_free (KpCpuMeter *self);

/* Fills in what it can tell of the time since the last call.
 * Returns: FALSE if it is sure that no vCPU ran. */
gboolean kp_cpu_meter_read (KpCpuMeter *self, KpLoad *load);
