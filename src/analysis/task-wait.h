/* Tells what one of a guest's tasks is waiting for, from its state and its stack. */
#pragma once

#include "src/profile/event.h"
#include "src/profile/thread.h"

typedef enum {
  KP_WAIT_DISK,
  KP_WAIT_LOCK,
  KP_WAIT_MEMORY,
  KP_WAIT_CPU,
  KP_WAIT_QUOTA,
  KP_WAIT_OTHER, /* It can't be woken by a signal, or it has no stack that would tell. */
  KP_WAIT_WORK,  /* It is idle. */
  KP_N_WAIT_KINDS,
} KpWaitKind;

typedef enum {
  KP_LOCK_NONE,
  KP_LOCK_FILE,
  KP_LOCK_FUTEX,
  KP_LOCK_KERNEL,
  KP_LOCK_PROGRAM,
} KpLockKind;

typedef struct {
  KpWaitKind kind;
  KpLockKind lock;
  const char *place; /* (nullable): the function that asks for the lock, borrowed from its frame. */
} KpTaskWait;

/* @frames: root first. @flags: those of a KP_EVENT_GUEST_WAIT. */
KpTaskWait kp_task_wait_explain (const KpFrame *frames, guint n_frames, guint flags);
KpTaskWait kp_task_wait_explain_stack (const KpStackTable *table, KpStackId stack, guint flags);

/* Returns: such as "lock". */
const char *kp_wait_kind_id (KpWaitKind kind);

/* Returns: what follows "waited for", such as "a lock". */
const char *kp_wait_kind_describe (KpWaitKind kind);

/* A guest's task has no thread on the host, so its stacks stand under one for their kind of wait.
 * Returns: (transfer none) */
const KpThread *kp_wait_kind_get_thread (KpWaitKind kind);
gboolean kp_thread_is_for_waits (const KpThread *thread);
KpWaitKind kp_wait_kind_of_thread (const KpThread *thread);
