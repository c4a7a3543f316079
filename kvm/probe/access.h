/* kvmprof's own end of the view into a guest's memory: the BPF programs, and the service through
 * which the guest reader reads. Where the host allows none of it, it does nothing and says why. */
#pragma once

#include "kvm/probe/single-guest.h"
#include "kvm/probe/single-probe.h"

typedef struct _KpAccess KpAccess;

/* @socket_fd: (transfer full): leads to the reader's KpMachine. */
KpAccess *kp_access_new (const KpGuestConfig *config, int socket_fd);
void kp_access_free (KpAccess *self);

/* Snapshots are of little use until the reader has found the kernel. The wait is bounded. */
void kp_access_await_kernel (KpAccess *self);

/* Call it often: a QEMU that has only just been started makes its VM later. */
void kp_access_update (KpAccess *self);

/* Whether QEMU has made no KVM VM, so far. */
gboolean kp_access_is_emulated (const KpAccess *self);

/* Returns: (transfer none) (nullable) */
KpProbe *kp_access_get_probe (const KpAccess *self);

/* Returns: (transfer none): the sampler program, or -1. */
int kp_access_get_sampler (const KpAccess *self);

/* Reports how stacks were taken, or why they weren't. */
void kp_access_finish (KpAccess *self, const KpGuestCallbacks *callbacks, gpointer data);
