/* The VM to be profiled: one process, with whatever its manager knows about it. */
#pragma once

#include "host/qemu/domain.h"
#include "host/qemu/guest-links.h"
#include "src/profile/tenancy.h"

#define KP_VCPU_FD "anon_inode:kvm-vcpu"

typedef struct _KpVm KpVm;

/* Any process will do, though only QEMU has a guest. */
KpVm *kp_vm_open_pid (pid_t pid, GError **error);

/* @domain: (transfer full) */
KpVm *kp_vm_open_domain (KpDomain *domain, GError **error);

/* Returns: (nullable) */
KpVm *kp_vm_open_if_qemu (pid_t pid);

/* Returns: (transfer full): a KpVm for each QEMU on this host. */
GPtrArray *kp_vm_find_all (void);

KpVm *kp_vm_ref (KpVm *self);
void kp_vm_free (KpVm *self); /* Drops one reference. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpVm, kp_vm_free)

/* Any QEMU can be given a domain's UUID. Returns: FALSE if libvirt is known to have started
 * another. */
gboolean kp_vm_may_run_domain (const KpVm *self, const KpDomain *domain);

/* @domain: (transfer full) (nullable). No other thread may be using @self. */
void kp_vm_set_domain (KpVm *self, KpDomain *domain);

pid_t kp_vm_get_pid (const KpVm *self);
const KpQemuArgs *kp_vm_get_args (const KpVm *self);
const KpTenancy *kp_vm_get_tenancy (const KpVm *self);

/* What its users call it; and that, with what tells it from another tenant's VM of that name. */
const char *kp_vm_get_name (const KpVm *self);
const char *kp_vm_get_label (const KpVm *self);

/* These return (transfer none) (nullable). */
const char *kp_vm_get_uuid (const KpVm *self);
KpDomain *kp_vm_get_domain (const KpVm *self);
const char *kp_vm_get_affinity (const KpVm *self); /* Proxmox's option of that name. */

gboolean kp_vm_is_qemu (const KpVm *self);
gboolean kp_vm_uses_kvm (const KpVm *self);
gboolean kp_vm_has_exited (const KpVm *self);

/* @timeout_ms: -1 for none. Returns: whether it has exited. */
gboolean kp_vm_await_exit (const KpVm *self, int timeout_ms);

/* Returns: (transfer full) (nullable): why the VM is paused, if it is now. */
char *kp_vm_explain_pause (const KpVm *self);

KpGuestLinks kp_vm_get_guest_links (const KpVm *self);
