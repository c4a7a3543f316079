/* Unwinds snapshots of one guest kernel, choosing for each frame the best rule there is. */
#pragma once

#include "kvm/reader/linux/snapshot.h"
#include "kvm/reader/x86/calls.h"

typedef struct _KpUnwinder KpUnwinder;

/* @kernel is borrowed. Make a new unwinder when its code has changed. */
KpUnwinder *kp_unwinder_new (KpKernel *kernel);
void kp_unwinder_free (KpUnwinder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpUnwinder, kp_unwinder_free)

/* Each returns: (transfer none). */
KpCode *kp_unwinder_get_code (const KpUnwinder *self);
KpCalls *kp_unwinder_get_calls (const KpUnwinder *self);

/* Returns: @snapshot's registers, for a tick at @ip_gva. */
KpKernelRegs kp_unwinder_load_registers (const KpSnapshot *snapshot, guint64 ip_gva);

/* Every return address in @stack follows a call, and a whole stack ends where a stack can end. */
void kp_unwinder_walk (KpUnwinder *self, const KpSnapshot *snapshot, const KpKernelRegs *regs,
                       KpKernelStack *stack);

/* Whether @sp is so near the top of the task's stack that only the entry code's data lie above. */
gboolean kp_unwinder_is_at_top (const KpSnapshot *snapshot, guint64 sp);
