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

/* Fills in the direct map. */
void kp_layout_describe_memory (KpGuestLayout *layout, const KpKallsyms *symbols, KpMemory *memory);

/* For the other parts of a layout. Each returns 0 for what the kernel lacks. */
guint64 kp_layout_find_symbol (const KpKallsyms *symbols, const char *name);
guint64 kp_layout_read_variable (const KpKallsyms *symbols, KpMemory *memory, const char *name,
                                 gsize size);
guint64 kp_layout_find_page_flag (const KpKernelTypes *types, const char *name);
