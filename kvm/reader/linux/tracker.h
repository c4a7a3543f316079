/* Keeps hold of whichever kernel a guest is running, through boots, reboots and module loads. */
#pragma once

#include "kvm/reader/linux/snapshot.h"
#include "kvm/reader/linux/unwinder.h"

typedef struct _KpTracker KpTracker;

/* Looks for the kernel at once. */
KpTracker *kp_tracker_new (const KpMachine *machine);
void kp_tracker_free (KpTracker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpTracker, kp_tracker_free)

/* Catches up with a sample, which may end the life of the kernel and the unwinder.
 * @snapshot: (nullable). Returns: FALSE if the sample is known not to be of that kernel. */
gboolean kp_tracker_follow (KpTracker *self, const KpSnapshot *snapshot);

/* Each returns: (transfer none) (nullable): NULL while no kernel has been found. */
KpKernel *kp_tracker_get_kernel (const KpTracker *self);
KpUnwinder *kp_tracker_get_unwinder (KpTracker *self);

/* Returns: (transfer none) (nullable): why the latest look found none, as a clause. The code is
 * KP_ERROR_UNSUPPORTED if the guest runs another system. */
const GError *kp_tracker_get_failure (const KpTracker *self);

/* Returns: the guest's LSTAR, which is known even if its kernel wasn't found; or 0. */
guint64 kp_tracker_get_syscall_entry (const KpTracker *self);

guint32 kp_tracker_count_reboots (const KpTracker *self);
