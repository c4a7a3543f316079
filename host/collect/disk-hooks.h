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

/* Hooks the file systems of @disks, which are those of @pid; and for any other disk, KVM's
 * interrupts. Returns: (transfer full): a KpHookedFile for each file of each disk that is wholly
 * covered. */
GArray *kp_disk_hooks_attach (KpDiskHooks *self, pid_t pid, gboolean uses_kvm,
                              const GPtrArray *disks);

typedef struct {
  guint64 inode;
  guint disk; /* Its index in the array. */
  guint layer;
} KpHookedFile;

/* Returns: (transfer none) (nullable): the copy that has everyone's maps, once there is one. */
const struct kp_disks *kp_disk_hooks_get_maps (KpDiskHooks *self);

/* Returns: (transfer none) (nullable): the output of submitters.bpf.c, once that is attached. */
const struct bpf_map *kp_disk_hooks_get_guest_captures (KpDiskHooks *self);

/* Reads what follows the snapshot in a record from either. */
static inline gboolean
kp_capture_read (const KpPerfRecord *record, void *capture, gsize size)
{
  KpCursor raw = record->sample.raw;
  guint32 snapshot_size;

  return kp_cursor_read_u32 (&raw, &snapshot_size, NULL) &&
         kp_cursor_seek (&raw, snapshot_size, NULL) &&
         kp_cursor_read_copy (&raw, capture, size, NULL);
}

/* Whether the kernel has refused a program that finds the guest's task behind a request. */
gboolean kp_disk_hooks_lack_submitters (KpDiskHooks *self);

/* Whether an errand is in kp_disk_hooks_attach(), which may be slow but can't hang. */
gboolean kp_disk_hooks_are_loading (KpDiskHooks *self);

/* Returns: how many functions are hooked. */
guint kp_disk_hooks_count (KpDiskHooks *self);
gboolean kp_disk_hooks_are_on (KpDiskHooks *self, const char *function);
