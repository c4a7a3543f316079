/* Tells BPF how to find a guest's disk requests, and the tasks behind them. */
#pragma once

#include "kvm/reader/linux/module-list.h"

/* Fills in all but the disks and the rules for waiters. Returns: whether requests can be found. */
gboolean kp_block_layout_describe (KpGuestLayout *layout, const KpKallsyms *symbols,
                                   const KpKernelTypes *types, KpMemory *memory);

/* @modules: (nullable) */
void kp_block_layout_describe_waiters (KpSubmitterLayout *layout, const KpKallsyms *symbols,
                                       const KpKernelTypes *types, const KpModuleList *modules);
