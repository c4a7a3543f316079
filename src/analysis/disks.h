/* Disk I/O by disk and kind of request, and by the guest process that it was done for. */
#pragma once

#include "src/analysis/selection.h"

typedef struct {
  KpHistogram latency; /* In the host's file system. */
  KpHistogram size;
  guint64 qemu_count; /* The guest's requests, before QEMU merged or split them. */
  guint64 qemu_bytes;
  guint64 qemu_ns;
} KpDiskTraffic;

typedef struct {
  guint number;
  const char *name;
  gboolean has_host_side;
  gboolean has_qemu_side;
  KpDiskTraffic ops[KP_N_DISK_OPS];
} KpDiskUse;

typedef struct {
  const char *process; /* (nullable): NULL for what couldn't be linked. */
  guint64 time_ns;
  guint64 count;
} KpSubmitter;

const char *kp_disk_op_name (KpDiskOp op);

/* Returns: (transfer none) (nullable): such as the "image" or the "cache" mode. */
const char *kp_disk_get_fact (const KpProfile *profile, guint number, const char *key);

/* Returns: the host's time for reads and writes, without flushes. */
guint64 kp_disk_get_transfer_ns (const KpDiskUse *self);

/* Whether QEMU's side is known only for the whole recording, and so not for a range. */
gboolean kp_disks_have_only_qemu_totals (const KpProfile *profile);

/* Returns: (transfer full): KpDiskUse, in the VM's order. Filters on threads don't apply. */
GArray *kp_disks_measure (const KpSelection *selection);

/* Returns: (transfer none) (nullable): the process ahead of the stack's link. */
const char *kp_submitter_find (const KpSelection *selection, KpStackId stack);

/* Returns: (transfer full) (nullable): KpSubmitter, costliest first; NULL if none was measured. */
GArray *kp_submitters_measure (const KpSelection *selection);
