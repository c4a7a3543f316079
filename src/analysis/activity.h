/* Tells from a stack, root first, what a thread was doing. */
#pragma once

#include "src/analysis/selection.h"

/* Whether @stack passes through one of the host's functions in @names, which NULL ends. */
gboolean kp_stack_has_host_function (const KpSelection *selection, KpStackId stack,
                                     const char *const *names);

/* Polling for work uses the CPU, but is never a hotspot. */
gboolean kp_activity_is_polling (KpRole role, const KpFunction *const *path, guint depth);

/* For a stack that isn't polling. */
KpWork kp_activity_explain_work (const KpFunction *const *path, guint depth);

/* A frozen thread sleeps in one of these. The first is often inlined into the last. */
#define KP_FREEZER_FUNCTIONS "do_freezer_trap", "__refrigerator", "get_signal"

/* In QEMU, a thread that waits for its global lock is in one of these, */
#define KP_GLOBAL_LOCK_FUNCTIONS "qemu_mutex_lock_iothread_impl", "bql_lock_impl"

/* and one that waits for any lock in one of these. */
#define KP_LOCK_FUNCTIONS                                                                          \
  "pthread_mutex_lock", "__lll_lock_wait", "qemu_mutex_lock_impl", "qemu_rec_mutex_lock_impl"

typedef struct {
  const char *id;
  const char *description;
} KpWaitCause;

/* Returns: (transfer none): what a thread that wasn't idle was blocked on. */
const KpWaitCause *kp_activity_explain_wait (const KpFunction *const *path, guint depth);
