/* Attaches disks.bpf.c to the file systems that hold the VMs' images, once for each. Loading takes
 * a while, and so is for errands: any thread may use the hooks, and hold a reference to them. */
#pragma once

#include "host/collect/bpf/disks-abi.h"
#include "host/collect/bpf/disks.skel.h"
#include "host/collect/subject.h"
#include "host/qemu/disks.h"

typedef struct _KpDiskHooks KpDiskHooks;

/* Loads nothing yet. Returns: (nullable) */
KpDiskHooks *kp_disk_hooks_new (const KpCollector *collector);
KpDiskHooks *kp_disk_hooks_ref (KpDiskHooks *self);
void kp_disk_hooks_unref (KpDiskHooks *self);

/* Hooks the file systems of @disks, which are those of @pid.
 * Returns: (transfer full): a KpHookedFile for each file of each disk that is wholly covered. */
GArray *kp_disk_hooks_attach (KpDiskHooks *self, pid_t pid, const GPtrArray *disks);

typedef struct {
  guint64 inode;
  guint disk;
} KpHookedFile;

/* Returns: (transfer none) (nullable): the copy that has everyone's maps, once there is one. */
const struct kp_disks *kp_disk_hooks_get_maps (KpDiskHooks *self);

/* Returns: how many functions are hooked. */
guint kp_disk_hooks_count (KpDiskHooks *self);
gboolean kp_disk_hooks_are_on (KpDiskHooks *self, const char *function);
