/* What Linux's virtio_net driver keeps of an interface: each queue's counts, and its rings. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/reader/x86/glance.h"
#include "kvm/wire/net-reading.h"

#define KP_VIRTIO_NET "virtio_net"

typedef struct _KpVirtioNet KpVirtioNet;

/* Returns: (transfer full) (nullable): NULL if its types aren't known. Free with g_free(). */
KpVirtioNet *kp_virtio_net_describe (const KpKernel *kernel, KpMemory *memory);

/* Whether @device_gva, a net_device whose private part is at @private_gva, is this driver's own. A
 * failover's master has the same parent. */
gboolean kp_virtio_net_owns (const KpVirtioNet *self, KpMemory *memory, guint64 device_gva,
                             guint64 private_gva);

/* Adds the queues' counts to @reading's row, and fills in its queues. */
void kp_virtio_net_read (const KpVirtioNet *self, KpGlance *glance, guint64 private_gva,
                         KpNicReading *reading);

/* Whether the guest has left next to no buffers in any of @reading's rings for receiving. */
gboolean kp_virtio_net_is_full (const KpNicReading *reading, KpMemory *memory);
