/* Every VM on the host, as they come and go. */
#pragma once

#include "host/top/load.h"

typedef struct _KpFleet KpFleet;

/* @uri: (nullable): the libvirt to ask about disks. */
KpFleet *kp_fleet_new (const char *uri);
void kp_fleet_free (KpFleet *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpFleet, kp_fleet_free)

/* Measures the time since the last call. */
void kp_fleet_refresh (KpFleet *self);

/* Returns: (transfer full): KpLoad pointers, which hold until the next refresh. */
GPtrArray *kp_fleet_list (const KpFleet *self);
