/* The disks that a guest's kernel has found on its buses, and what it counts of them. Every read
 * here is of the memory as it has been since the last kp_disk_list_refresh(). */
#pragma once

#include "kvm/reader/linux/types.h"
#include "kvm/reader/x86/memory.h"
#include "kvm/wire/disk-reading.h"
#include "src/symbols/kallsyms.h"

typedef struct _KpDiskList KpDiskList;

typedef struct {
  guint64 id; /* Later disks have greater ones. */
  KpDiskAddress address;
  gboolean is_new; /* It has come since the list was made. */
} KpGuestDisk;

/* It keeps @layout's disks up to date, and borrows that and @types. */
KpDiskList *kp_disk_list_new (const KpMachine *machine, KpGuestLayout *layout,
                              const KpKallsyms *symbols, const KpKernelTypes *types);
void kp_disk_list_free (KpDiskList *self);

/* Returns: whether the layout has changed. */
gboolean kp_disk_list_refresh (KpDiskList *self);

/* @index: in the layout. Returns: (transfer none) (nullable) */
const KpGuestDisk *kp_disk_list_get (const KpDiskList *self, guint index);

/* Fills in all but the serial and the stride. Returns: FALSE if its counters can't be read. */
gboolean kp_disk_list_look (KpDiskList *self, guint index, KpQueueSight *sight);

/* Returns: the guest's time at its last tick, which may be long ago if it is idle. */
guint64 kp_disk_list_read_clock (KpDiskList *self);
