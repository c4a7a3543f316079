/* Finds the thread that vhost has for each queue of a VM's interfaces. Nothing in /proc tells that,
 * so a BPF program is shown QEMU's descriptors. Any thread may use it. */
#pragma once

#include "host/qemu/nics.h"

typedef struct _KpVhost KpVhost;

/* Its program is loaded when it is first needed. */
KpVhost *kp_vhost_new (void);
KpVhost *kp_vhost_ref (KpVhost *self);
void kp_vhost_unref (KpVhost *self);

/* Fills in the workers of @nics, which are KpNic pointers, where the guest's driver is running.
 * @fds: those of @pid that lead to vhost-net. */
void kp_vhost_find_workers (KpVhost *self, pid_t pid, const GArray *fds, GPtrArray *nics);
