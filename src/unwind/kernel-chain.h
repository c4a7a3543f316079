/* Names the call chain that the host's kernel unwound for itself, and judges its ending. */
#pragma once

#include "src/arch/arch.h"
#include "src/symbols/kallsyms.h"
#include "src/unwind/stack-end.h"

typedef struct _KpKernelChains KpKernelChains;

/* @symbols: (transfer full) (nullable): without them, frames are bare addresses. */
KpKernelChains *kp_kernel_chains_new (const KpArch *arch, KpKallsyms *symbols);
void kp_kernel_chains_free (KpKernelChains *self);

/* Appends to @frames, of KpFrame. Both it and @addresses run from the leaf. The frames' strings
 * live as long as @self. */
KpStackEnd kp_kernel_chains_name (const KpKernelChains *self, const guint64 *addresses,
                                  guint n_addresses, GArray *frames);
