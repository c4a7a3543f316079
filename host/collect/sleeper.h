/* The stack of a thread that is asleep, read from outside and without ptrace. */
#pragma once

#include "src/arch/arch.h"

typedef struct {
  guint32 tid;
  KpRegs regs;
  GBytes *stack;      /* NULL unless it has been read. */
  char *kernel_stack; /* (nullable): as /proc shows it. */
  guint32 holder_tid; /* Of the mutex that it waits for, or 0. */
} KpSleeper;

/* Takes the process's memory lock. Returns: FALSE unless the thread slept throughout. */
gboolean kp_sleeper_read (KpSleeper *self, const KpArch *arch);
void kp_sleeper_clear (KpSleeper *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpSleeper, kp_sleeper_clear)

/* Appends to @frames, of KpFrame, from the root. They borrow from @names. */
void kp_sleeper_add_kernel_frames (const KpSleeper *self, GStringChunk *names, GArray *frames);
