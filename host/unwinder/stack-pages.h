/* The kernel stops copying a stack at the first page that was never touched, and QEMU has frames of
 * over 24 KiB that mostly aren't. Reading a page maps the shared zero page there, which costs no
 * memory and mends later samples. It needs the process's mmap lock, and so is an errand.
 *
 * These return FALSE, and do nothing, if @errands has too much to do already. */
#pragma once

#include <sys/types.h>

#include "src/base/errands.h"

/* The room into which a thread's stack may grow. */
gboolean kp_stack_pages_touch_below (KpErrands *errands, pid_t pid, guint64 sp);

/* The same for every thread that sleeps. */
gboolean kp_stack_pages_touch_all (KpErrands *errands, pid_t pid);

/* The same for every coroutine that QEMU has made so far. */
gboolean kp_stack_pages_touch_coroutines (KpErrands *errands, pid_t pid);
