/* The intervals in which a VM, one of its threads or a disk made no progress, and why. */
#pragma once

#include "src/analysis/disks.h"
#include "src/analysis/holder.h"
#include "src/analysis/stall-cause.h"

typedef enum {
  KP_STALL_VM,
  KP_STALL_VCPU,
  KP_STALL_MAIN_LOOP,
  KP_STALL_IOTHREAD,
  KP_STALL_DISK,
} KpStallKind;

typedef struct {
  KpSpan span; /* Within the selection's range. */
  KpStallKind kind;
  KpStallCause cause;
  gboolean has_ended; /* By the end of that range. */
  KpStackTotal proof; /* Its thread is NULL if there is none, and its stack may be empty. */
  KpEventKind view;   /* Of that stack. */
  guint n_threads;    /* Several vCPUs that stall together are one stall. */
  KpHolder holder;
  const char *reason; /* (nullable): libvirt's, for a pause. */

  const KpDiskUse *disk; /* (nullable): it isn't known whose request a thread is stuck in. */
  guint ops;             /* The kinds that the oldest request may be of. */
  guint n_requests;
  guint64 n_ended; /* Slow requests, meanwhile. */
} KpStall;

/* @disks: those of @selection, which must have all threads; both must outlive the result.
 * Returns: (transfer full): KpStall, in the order of their starts. */
GArray *kp_stalls_find (const KpSelection *selection, const GArray *disks);

const char *kp_stall_kind_id (KpStallKind kind);

/* Returns: (transfer full): such as "the VM" or "disk vda". */
char *kp_stall_name_victim (const KpStall *self);

/* Returns: such as "write", for a disk's. */
const char *kp_stall_name_request (const KpStall *self);

/* Returns: (transfer full): its cause with all that is known of that, as a noun phrase. */
char *kp_stall_explain (const KpStall *self, const KpSelection *selection);
