/* Takes the stack of a guest's task that is on no CPU, from what its last context switch saved.
 * Nothing holds the task still, so it is watched, and gives no stack if it runs meanwhile. */
#pragma once

#include "kvm/reader/linux/tasks.h"
#include "kvm/reader/stacker.h"

#define KP_TASK_TRAIL_LINES 192

/* How much is read of a task's program. */
typedef enum {
  KP_PROGRAMS_UNREAD,
  KP_PROGRAMS_NAMED,
  KP_PROGRAMS_UNWOUND,
} KpProgramDepth;

typedef struct {
  const KpTasks *tasks;
  KpStacker *stacker;
  KpProgramDepth programs;
} KpTaskStacker;

typedef struct {
  KpTaskState state;
  gboolean has_stack;
  guint32 lock; /* Tells the futex or the file that its system call is about from others; or 0. */
} KpTaskPortrait;

/* Begins a glance along @trail, and leaves that there. Sets @frames, an array of KpFrame, whose
 * strings hold until the stacker's next call. Without a stack, they only name the process.
 * Returns: FALSE if the task has gone, or can't be read. */
gboolean kp_task_stacker_build (const KpTaskStacker *self, const KpTaskId *id, KpTrail *trail,
                                KpTaskPortrait *portrait, GArray *frames);
