/* What Proxmox VE knows of a VM. It changes a running QEMU through the monitor, so its
 * configuration is truer than the command line. That may hold secrets, so only chosen values ever
 * leave this process. */
#pragma once

#include "host/qemu/disk-settings.h"

#define KP_PROXMOX_CONFIGS "/etc/pve/qemu-server"

/* Returns: (transfer full) (nullable): the VM's number, if Proxmox started this QEMU. */
char *kp_proxmox_find_id (const KpQemuArgs *args);

typedef struct _KpProxmoxConfig KpProxmoxConfig;

/* Both keep only what is in force, and not snapshots or pending changes. A file that can't be read
 * gives an empty configuration. */
KpProxmoxConfig *kp_proxmox_config_parse (const char *text);
KpProxmoxConfig *kp_proxmox_config_read (const char *id);
void kp_proxmox_config_free (KpProxmoxConfig *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProxmoxConfig, kp_proxmox_config_free)

/* Returns: (transfer none) (nullable) */
const char *kp_proxmox_config_get (const KpProxmoxConfig *self, const char *key);

/* Returns: (transfer container): the names of its disks, without the drives for CDs. */
GPtrArray *kp_proxmox_config_list_disks (const KpProxmoxConfig *self);

/* Returns: (transfer none): the format of the volume of @disk, which is one of those. */
const char *kp_proxmox_config_get_format (const KpProxmoxConfig *self, const char *disk);

/* Whether the file or device at @path, which has no links in it, can be the volume of @disk. */
gboolean kp_proxmox_config_has_volume_at (const KpProxmoxConfig *self, const char *disk,
                                          const char *path);

/* Gives @settings the limits that @disk has now, under Proxmox's names for them, and its kind of
 * SCSI controller. For one that was plugged in later, it adds what the command line lacks. */
void kp_proxmox_describe_disk (const KpProxmoxConfig *config, const KpQemuArgs *args,
                               const char *disk, KpDiskSettings *settings);
