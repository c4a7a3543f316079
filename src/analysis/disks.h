/* Disk I/O by disk and kind of request, and by the guest process that it was done for. */
#pragma once

#include "src/analysis/selection.h"
#include "src/base/compare.h"

/* Of the sets of kinds that the functions below take, with a bit for each KpDiskOp. */
#define KP_READS (1u << KP_DISK_READ)
#define KP_WRITES (1u << KP_DISK_WRITE)
#define KP_FLUSHES (1u << KP_DISK_FLUSH)
#define KP_DISCARDS (1u << KP_DISK_DISCARD)
#define KP_ZEROS (1u << KP_DISK_ZERO)
#define KP_TRANSFERS (KP_READS | KP_WRITES)
#define KP_ALL_OPS ((1u << KP_N_DISK_OPS) - 1)

/* A request that is still under way has time, but isn't counted yet. */
typedef struct {
  guint64 count;
  guint64 bytes;
  guint64 time_ns;
} KpLoad;

typedef struct {
  KpHistogram latency; /* In the host's file system. */
  KpHistogram size;
  KpHistogram guest_latency; /* From the guest's submission to its completion. */
  KpHistogram guest_size;
  guint64 n_unfinished; /* The guest's, at the recording's end. */
  guint64 oldest_ns;
  KpLoad qemu; /* The guest's requests, before QEMU merged or split them. */
} KpDiskTraffic;

typedef struct {
  const KpProfile *profile;
  guint number;
  const char *name;
  gboolean has_host_side;
  gboolean has_guest_side;
  gboolean has_qemu_side;
  KpDiskTraffic ops[KP_N_DISK_OPS];
} KpDiskUse;

/* Where requests are timed, from the nearest to the guest. */
typedef enum {
  KP_SIDE_GUEST,
  KP_SIDE_QEMU,
  KP_SIDE_HOST,
  KP_SIDE_NONE,
} KpDiskSide;

/* One of the files that make up a disk, and the host's reads of it. */
typedef struct {
  const char *path;
  KpLoad reads;
} KpLayerUse;

typedef struct {
  const char *process; /* (nullable): NULL for what couldn't be linked. */
  guint64 time_ns;
  guint64 count;
  guint64 guest_time_ns; /* The part of the time that is the guest's, for want of the host's. */
} KpSubmitter;

#define KP_IMAGE_METADATA "(image metadata)" /* Stands for a process. */

static inline void
kp_load_add (KpLoad *self, KpLoad other)
{
  self->count += other.count;
  self->bytes += other.bytes;
  self->time_ns += other.time_ns;
}

const char *kp_disk_op_name (KpDiskOp op);

/* Returns: (transfer none) (nullable): such as the "image" or the "cache" mode. */
const char *kp_disk_get_fact (const KpDiskUse *self, const char *key);
gboolean kp_disk_fact_is (const KpDiskUse *self, const char *key, const char *value);

/* What the host did. Only reads and writes have bytes here, since the others move none. */
KpLoad kp_disk_get_served (const KpDiskUse *self, guint ops);

/* Likewise what the guest counted. Its writes take in its flushes and zero writes, so with writes
 * those add nothing. */
KpLoad kp_disk_get_guest_load (const KpDiskUse *self, guint ops);

/* What the guest asked for: by its own count, or else by QEMU's, or else as the host served it. */
KpLoad kp_disk_get_asked (const KpDiskUse *self, guint ops);

/* Whether both of those sides were measured, and over the same time. */
gboolean kp_disk_has_both_sides (const KpDiskUse *self);

/* Returns: the first side that both have. @other: (nullable): the same disk, in another run. */
KpDiskSide kp_disk_find_common_side (const KpDiskUse *self, const KpDiskUse *other);

gboolean kp_disk_was_used (const KpDiskUse *self);

/* Whether it is of a release that counts discards and zero writes. */
gboolean kp_disks_count_discards (const KpProfile *profile);

/* Whether QEMU's side is known only for the whole recording, and so not for a range. */
gboolean kp_disks_have_only_qemu_totals (const KpProfile *profile);

/* Returns: (transfer full): KpDiskUse, in the VM's order. Only the filter on time applies. */
GArray *kp_disks_measure (const KpSelection *selection);

/* Returns: (transfer none) (nullable) */
const KpDiskUse *kp_disks_find_named (const GArray *disks, const char *name);

/* Returns: (transfer full): KpLayerUse, from the disk's own image down; none if it is one file. */
GArray *kp_layers_measure (const KpSelection *selection, const KpDiskUse *disk);

/* Returns: (transfer none) (nullable): the process ahead of the stack's link. */
const char *kp_submitter_find (const KpSelection *selection, KpStackId stack);

/* Returns: (transfer full) (nullable): KpSubmitter, costliest first; NULL if none was measured. */
GArray *kp_submitters_measure (const KpSelection *selection);
