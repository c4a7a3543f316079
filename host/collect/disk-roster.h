/* Keeps the list of one VM's disks, as they come during a recording, and tells of them in facts
 * and gaps. A disk keeps its number for as long as it keeps its name. */
#pragma once

#include "host/collect/disk-hooks.h"

typedef struct _KpDiskRoster KpDiskRoster;

/* Lets BPF time @file, whose disk is a number in the roster. Returns: whether it does. */
typedef gboolean (*KpAdmitFile) (KpCollection *vm, const KpDisk *disk, const KpHookedFile *file);

/* Begins the first survey, which the VM's start waits for. @hooks: (nullable) */
KpDiskRoster *kp_disk_roster_new (KpCollection *vm, KpDiskHooks *hooks, KpAdmitFile admit);
void kp_disk_roster_free (KpDiskRoster *self);

/* Once a second: surveys again if QEMU has opened or closed anything. */
void kp_disk_roster_check (KpDiskRoster *self);

/* Makes the next checks survey in any case. */
void kp_disk_roster_doubt (KpDiskRoster *self);

/* Returns: (transfer none) (nullable): KpDisk pointers, by number; NULL until a survey has ended.
 */
const GPtrArray *kp_disk_roster_get_disks (const KpDiskRoster *self);

/* Whether the host's I/O for that disk is timed. It never changes. */
gboolean kp_disk_roster_is_timed (const KpDiskRoster *self, guint number);

/* Feeds the fact @key of that disk. @value: (nullable) */
void kp_disk_roster_set_fact (const KpDiskRoster *self, guint number, const char *key,
                              const char *value);

/* host/collect/disks.c. Returns: (transfer none) */
KpDiskRoster *kp_collection_get_disk_roster (const KpCollection *vm);
KpDiskHooks *kp_collector_get_disk_hooks (const KpCollector *collector); /* (nullable) */
