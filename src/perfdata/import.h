/* Reads a perf.data as a profile. Its samples make up the CPU view. */
#pragma once

#include "src/naming/origins.h"
#include "src/perfdata/file.h"
#include "src/profile/profile.h"

/* @event: (nullable): the event to take, if not the first with samples. Messages are written to
 * follow the file's name and a colon. Returns: (transfer full): with the names that unwinding has
 * found; resolve it for more. */
KpProfile *kp_perf_data_import (KpPerfData file, const char *event, KpSymbolOrigins *origins,
                                GError **error);
