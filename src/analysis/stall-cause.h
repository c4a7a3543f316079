/* Why something stands still, and how a stack shows that. */
#pragma once

#include "src/analysis/selection.h"

/* The order matters: stops come first, and what can hold a disk up last, the most exact ahead. */
typedef enum {
  KP_CAUSE_STOP_SIGNAL,
  KP_CAUSE_DEBUGGER,
  KP_CAUSE_FROZEN_CGROUP,
  KP_CAUSE_PAUSE,
  KP_CAUSE_NO_CPU,
  KP_CAUSE_CPU_QUOTA,
  KP_CAUSE_GLOBAL_LOCK,
  KP_CAUSE_LOCK,
  KP_CAUSE_PAGE_FAULT,
  KP_CAUSE_DRAINING,
  KP_CAUSE_FROZEN_FILE_SYSTEM,
  KP_CAUSE_SUSPENDED_DEVICE,
  KP_CAUSE_IO_LIMIT,
  KP_CAUSE_DIRTY_LIMIT,
  KP_CAUSE_STORAGE,
  KP_CAUSE_QEMU,
  KP_CAUSE_UNKNOWN,
  KP_N_STALL_CAUSES,
} KpStallCause;

KpStallCause kp_stall_cause_find (const KpSelection *selection, KpStackId stack);

/* Whether a thread that waits with @total is stopped, frozen or paused. */
gboolean kp_stall_cause_is_stop (const KpSelection *selection, const KpStackTotal *total,
                                 KpStallCause *cause);

/* Returns: the kinds of request that a thread with @stack is serving, or 0. */
guint kp_stall_cause_find_disk_ops (const KpSelection *selection, KpStackId stack);

const char *kp_stall_cause_id (KpStallCause cause);

/* Returns: such as "a frozen cgroup". */
const char *kp_stall_cause_describe (KpStallCause cause);
