/* Tells from a stack whether a thread was working or merely idle. */
#pragma once

#include "src/analysis/functions.h"

/* @path: root first. Polling for work uses the CPU, but is never a hotspot. */
gboolean kp_activity_is_polling (const KpFunction *const *path, guint depth);
