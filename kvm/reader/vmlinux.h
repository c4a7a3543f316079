/* A guest kernel's ELF image, as a source of symbols. It holds link-time addresses, so it is of use
 * only beside a source that says where KASLR has put the kernel. */
#pragma once

#include "kvm/reader/source.h"

typedef struct _KpVmlinux KpVmlinux;

/* @fd: (transfer none). Errors here are clauses about "it". */
KpVmlinux *kp_vmlinux_new (int fd, GError **error);
void kp_vmlinux_free (KpVmlinux *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpVmlinux, kp_vmlinux_free)

/* Adds the image's symbols and build ID to @info, unless it is not the kernel that @info knows. */
gboolean kp_vmlinux_add_to (const KpVmlinux *self, KpKernelInfo *info, GError **error);
