/* The self-test's VM: the host's own QEMU on KVM, with the guest of guest/firmware.S.
 *
 * Its files have no names, and the kernel ends it with kvmprof. So however kvmprof ends, nothing
 * is left behind. */
#pragma once

#include "host/qemu/vm.h"
#include "host/self-test/guest/abi.h"

typedef struct _KpTinyVm KpTinyVm;

typedef struct {
  guint32 job;
  guint32 amount;
} KpOrder;

/* Fails without QEMU or KVM. */
gboolean kp_tiny_vm_check_host (GError **error);

/* Returns once its guest takes orders. */
KpTinyVm *kp_tiny_vm_start (GError **error);
void kp_tiny_vm_free (KpTinyVm *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpTinyVm, kp_tiny_vm_free)

/* Both return (transfer none). */
KpVm *kp_tiny_vm_get_vm (const KpTinyVm *self);
const char *kp_tiny_vm_get_qemu_version (const KpTinyVm *self);

/* Has the guest carry out @orders, and fills @answers with one for each.
 * @collecting: (nullable): a collector's main context, which is kept running meanwhile. */
gboolean kp_tiny_vm_order (KpTinyVm *self, const KpOrder *orders, guint n_orders, guint64 *answers,
                           GMainContext *collecting, GError **error);
