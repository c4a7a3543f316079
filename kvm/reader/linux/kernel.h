/* One boot of a guest's Linux kernel, as read from its RAM: symbols, types, unwind tables and
 * modules. Only the symbols are certain to be there. */
#pragma once

#include "kvm/reader/linux/disk-list.h"
#include "kvm/reader/linux/module.h"
#include "kvm/reader/linux/processes.h"

/* The most that finding and reading a kernel, or bringing it up to date, may fetch. */
#define KP_KERNEL_MAX_BYTES_READ (240 * 1024 * 1024)

typedef struct _KpKernel KpKernel;

typedef enum {
  KP_UNWIND_NONE, /* It lists no variables, so neither its page tables nor ORC can be found. */
  KP_UNWIND_ORC,
  KP_UNWIND_FRAME_POINTERS,
} KpUnwindMethod;

/* Finds the kernel that @marks describe, and tells @machine its layout. Errors are clauses. */
KpKernel *kp_kernel_attach (const KpMachine *machine, const KpBootMarks *marks, GError **error);
void kp_kernel_free (KpKernel *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernel, kp_kernel_free)

/* Catches up with modules and CPUs. Unless @thoroughly, it only looks for a new module, which is
 * quick. Returns: whether the code has changed; frames and rules from before are then void. */
gboolean kp_kernel_update (KpKernel *self, gboolean thoroughly);

/* Catches up with its disks. Returns: (transfer none) (nullable): NULL if they can't be read. */
KpDiskList *kp_kernel_refresh_disks (KpKernel *self);

/* Each returns: (transfer none) (nullable). */
const char *kp_kernel_get_release (const KpKernel *self);
const char *kp_kernel_get_build_id (const KpKernel *self);
const KpKernelTypes *kp_kernel_get_types (const KpKernel *self);
KpProcesses *kp_kernel_get_processes (const KpKernel *self);

/* Each returns: (transfer none). The symbols are without the modules'. */
const KpKallsyms *kp_kernel_get_symbols (const KpKernel *self);
const KpGuestLayout *kp_kernel_get_layout (const KpKernel *self);
const KpLookupLayout *kp_kernel_get_lookup (const KpKernel *self);
KpMemory *kp_kernel_get_memory (const KpKernel *self);

KpUnwindMethod kp_kernel_get_unwind_method (const KpKernel *self);

/* Returns: the range between two of the kernel's own symbols, empty if it lacks either. */
KpCodeRange kp_kernel_find_range (const KpKernel *self, const char *start, const char *end);

/* Whether the code at @gva may not yet have saved a program's registers on its task's stack. */
gboolean kp_kernel_may_be_saving_registers (const KpKernel *self, guint64 gva);

/* Returns: the code frame for @gva, with no mapping if it lies outside all known code. */
KpFrame kp_kernel_locate (const KpKernel *self, guint64 gva);

/* Returns: (transfer none) (nullable): the ORC table that covers @gva. */
const KpOrcTable *kp_kernel_find_orc (const KpKernel *self, guint64 gva);

/* Goes through what /proc/kallsyms lists for the kernel and its modules. */
gboolean kp_kernel_foreach_symbol (KpKernel *self, KpSymbolFunc func, gpointer data);
