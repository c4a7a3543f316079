/* A VM's place on Proxmox, OpenStack or KubeVirt, in the terms that its users know. Tenants choose
 * these names, so they may hold any bytes. */
#pragma once

#include "src/profile/profile.h"

/* Each member is NULL where it isn't known or doesn't apply; all are if there is no platform. */
typedef struct {
  const char *platform; /* One of KP_PLATFORM_*. */
  const char *id;       /* Proxmox's number, or OpenStack's UUID. */
  const char *owner;    /* OpenStack's project, or KubeVirt's namespace. */
  const char *flavor;
} KpTenancy;

/* Returns: what lasts as long as @profile. */
KpTenancy kp_tenancy_from_profile (const KpProfile *profile);

gboolean kp_tenancy_is_on (const KpTenancy *self, const char *platform);

/* Returns: (transfer full) (nullable): such as "Proxmox VM 100". */
char *kp_tenancy_describe (const KpTenancy *self);

/* Returns: (transfer full): @name, with what tells it from others: "100 (web1)" or "shop/web1". */
char *kp_tenancy_label (const KpTenancy *self, const char *name);

/* Whether @name is that of one of the disks in a Proxmox VM's configuration, such as "scsi0". */
gboolean kp_proxmox_is_disk_name (const char *name);
