/* Reads again a stack whose copy has ended too soon, and completes later copies with it.
 *
 * The kernel's copy stops at a page that NUMA balancing has protected. That lasts until the thread
 * itself touches the page, which a vCPU may never do. The read also fills the holes that
 * stack-pages.h describes. */
#pragma once

#include <sys/types.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"
#include "src/base/errands.h"

typedef struct _KpStackRereads KpStackRereads;

/* @errands: borrowed. @size: what a copy should hold. */
KpStackRereads *kp_stack_rereads_new (KpErrands *errands, pid_t pid, guint size);
void kp_stack_rereads_free (KpStackRereads *self);

void kp_stack_rereads_ask (KpStackRereads *self, guint32 tid, const KpRegs *regs, guint64 sp,
                           gsize copied_size);

/* Returns: @copy; or what was read, if the thread shows no sign of having moved since. That lasts
 * until the next call. */
KpCursor kp_stack_rereads_complete (KpStackRereads *self, guint32 tid, const KpRegs *regs,
                                    KpCursor copy);

void kp_stack_rereads_forget (KpStackRereads *self, guint32 tid);
