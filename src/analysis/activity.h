/* Tells from a stack, root first, what a thread was doing. */
#pragma once

#include "src/analysis/functions.h"
#include "src/profile/thread.h"

/* Polling for work uses the CPU, but is never a hotspot. */
gboolean kp_activity_is_polling (KpRole role, const KpFunction *const *path, guint depth);

/* What one of QEMU's threads does for a disk. A stripped QEMU tells it by what it calls. */
typedef enum {
  KP_WORK_POLLING,
  KP_WORK_DECOMPRESSING,
  KP_WORK_ENCRYPTING,
  KP_WORK_FINDING_ZEROS,
  KP_WORK_COPYING,
  KP_WORK_ALLOCATING,
  KP_WORK_DISCARDING,
  KP_WORK_NETWORKING,
  KP_WORK_SIGNALLING,
  KP_WORK_FILE_IO,
  KP_WORK_OTHER,
  KP_N_WORKS,
} KpWork;

/* For a stack that isn't polling. */
KpWork kp_activity_explain_work (const KpFunction *const *path, guint depth);

/* Returns: such as "file-io". */
const char *kp_work_id (KpWork work);

typedef struct {
  const char *id;
  const char *description;
} KpWaitCause;

/* Returns: (transfer none): what a thread that wasn't idle was blocked on. */
const KpWaitCause *kp_activity_explain_wait (const KpFunction *const *path, guint depth);
