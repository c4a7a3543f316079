/* Tells which of the guest's disks each of the VM's is. No name crosses, but addresses do. */
#pragma once

#include "host/qemu/disks.h"

#define KP_NO_MATCH (-1)

/* @disks: of KpDisk pointers. @matches: (out): for each, an index into @readings. A disk that could
 * be either of two has none. */
void kp_disks_match (const GPtrArray *disks, const KpDiskReading *readings, guint n_readings,
                     int *matches);
