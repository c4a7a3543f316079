/* Tells from a stack, root first, what a thread was doing. */
#pragma once

#include "src/analysis/functions.h"

/* Polling for work uses the CPU, but is never a hotspot. */
gboolean kp_activity_is_polling (const KpFunction *const *path, guint depth);

typedef struct {
  const char *id;
  const char *description;
} KpWaitCause;

/* Returns: (transfer none): what a thread that wasn't idle was blocked on. */
const KpWaitCause *kp_activity_explain_wait (const KpFunction *const *path, guint depth);
