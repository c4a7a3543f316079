/* Where each thread's stack is known to end. The kernel copies what lies beyond too, such as the
 * thread's own variables, which often outweigh the stack; the drain thread leaves that behind.
 *
 * One thread may learn while another trims. Threads may share a slot, which only costs a copy. */
#pragma once

#include "src/perfdata/record.h"
#include "src/perfdata/sample.h"

#define KP_STACK_TOP_SLOTS 4096

typedef struct {
  guint64 tops[KP_STACK_TOP_SLOTS];
} KpStackTops;

/* @top: the end of what a whole walk has read; 0 if a walk has run out of bytes. */
static inline void
kp_stack_tops_learn (KpStackTops *self, guint32 tid, guint64 top)
{
  __atomic_store_n (&self->tops[tid % KP_STACK_TOP_SLOTS], top, __ATOMIC_RELAXED);
}

/* A stack pointer that is within one copy of the top is on the same stack. */
static inline void
kp_stack_tops_trim (const KpStackTops *self, const KpArch *arch, KpPerfRecord *sample)
{
  const guint64 top =
      __atomic_load_n (&self->tops[sample->tid % KP_STACK_TOP_SLOTS], __ATOMIC_RELAXED);
  KpCursor *stack = &sample->sample.user_stack;
  KpRegs regs;

  if (stack->size > 0 && kp_perf_sample_get_regs (sample, arch, &regs))
    stack->size = MIN (stack->size, top - regs.values[arch->sp_reg]);
}
