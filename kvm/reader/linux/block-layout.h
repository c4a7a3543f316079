/* Tells BPF where a guest kernel keeps its disk requests, and who waits for them. */
#pragma once

#include "kvm/reader/linux/types.h"
#include "kvm/reader/x86/memory.h"
#include "kvm/wire/abi.h"
#include "src/symbols/kallsyms.h"

/* Disks come and go, so call it again from time to time. */
void kp_block_layout_describe (KpBlockLayout *layout, const KpKallsyms *symbols,
                               const KpKernelTypes *types, KpMemory *memory);
