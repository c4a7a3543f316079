/* Keeps up with QEMU's threads and mappings, and turns what the kernel copied into named stacks.
 * Frames are appended to arrays of KpFrame, root first; their strings live as long as @self. */
#pragma once

#include "host/qemu/proc.h"
#include "host/qemu/threads.h"
#include "host/sampler/stack-tops.h"
#include "src/perfdata/record.h"
#include "src/symbols/kallsyms.h"

typedef struct _KpHostStacks KpHostStacks;

/* @stack_size: how much of a user stack a sample may hold. @tops: (nullable): kept up to date. */
KpHostStacks *kp_host_stacks_new (pid_t pid, const KpArch *arch, guint stack_size,
                                  KpStackTops *tops);
void kp_host_stacks_free (KpHostStacks *self);

KpThreads *kp_host_stacks_get_threads (const KpHostStacks *self);

/* Reads the mappings and readies the stacks: before sampling, and again if records were missed. */
gboolean kp_host_stacks_catch_up (KpHostStacks *self, GError **error);

/* @symbols: (transfer full). Call it before unwinding, or kernel frames are bare addresses. */
void kp_host_stacks_set_kernel_symbols (KpHostStacks *self, KpKallsyms *symbols);

/* A KpRecordFunc for the side band. */
void kp_host_stacks_note_record (gpointer data, const KpPerfRecord *record,
                                 const KpPerfRecord *snapshot);

/* Both also settle @thread's role where they can. */
void kp_host_stacks_unwind_sample (KpHostStacks *self, KpThread *thread, const KpPerfRecord *sample,
                                   GArray *frames);

/* Returns: FALSE unless the thread slept throughout, in @syscall. */
gboolean kp_host_stacks_unwind_sleeper (KpHostStacks *self, KpThread *thread,
                                        KpProcSyscall *syscall, GArray *frames);
