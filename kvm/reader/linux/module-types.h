/* The types of a kernel's modules, which it keeps apart from its own. */
#pragma once

#include "kvm/reader/linux/kernel.h"

/* Returns: (transfer full) (nullable): the kernel's types with those of @module; NULL if that is
 * built in, or has no BTF. They take several MiB, so free them soon. */
KpKernelTypes *kp_module_types_read (const KpKernel *kernel, KpMemory *memory, const char *module);
