/* The symbols of the kernel that kvmprof runs on. They are loaded away from the main loop. */
#pragma once

#include "src/record/input.h"
#include "src/unwind/kernel-chain.h"

typedef struct _KpKernelSymbols KpKernelSymbols;

/* Reads a list here and now: with a NULL @path, the kernel's own. Fails with KP_ERROR_PERMISSION if
 * the addresses are hidden. */
KpKallsyms *kp_kernel_symbols_load (const char *path, GError **error);

/* @given_path: (nullable): the user's list, for a kernel that hides its own. Fails if that can't be
 * read. Unless they @are_wanted, nothing else is loaded. */
KpKernelSymbols *kp_kernel_symbols_new (const KpArch *arch, const char *given_path,
                                        gboolean are_wanted, GError **error);
void kp_kernel_symbols_free (KpKernelSymbols *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelSymbols, kp_kernel_symbols_free)

/* The kernel has gained code, such as a BPF program. */
void kp_kernel_symbols_outdate (KpKernelSymbols *self);

/* Begins a load, if one is needed. Returns: whether they are up to date. */
gboolean kp_kernel_symbols_update (KpKernelSymbols *self);

/* Both return (transfer none) what is valid until the main loop next runs. The list may be NULL. */
const KpKallsyms *kp_kernel_symbols_get_list (const KpKernelSymbols *self);
const KpKernelNames *kp_kernel_symbols_get_names (const KpKernelSymbols *self);

void kp_kernel_symbols_report_gaps (const KpKernelSymbols *self, KpFeed feed);
