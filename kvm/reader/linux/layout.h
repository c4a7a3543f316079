/* Works out where a kernel keeps each CPU's current task and stacks, for the BPF programs. */
#pragma once

#include "kvm/reader/linux/types.h"
#include "kvm/reader/x86/memory.h"
#include "src/symbols/kallsyms.h"

/* Fills in all of @layout that holds for a whole boot. Without @types (nullable), or a variable
 * that is needed, has_tasks is left false. */
void kp_layout_describe_tasks (KpGuestLayout *layout, const KpKallsyms *symbols,
                               const KpKernelTypes *types);

/* Fills in cpu_bases, which change when the guest is given a CPU. */
void kp_layout_describe_cpus (KpGuestLayout *layout, const KpKallsyms *symbols, KpMemory *memory);
