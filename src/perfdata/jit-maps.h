/* Finds the /tmp/perf-PID.map in which a process of a perf.data named the code that it generated.
 * Anyone may write to /tmp, and ids are used again, so not every such file is believed. */
#pragma once

#include "src/perfdata/file.h"
#include "src/profile/profile.h"
#include "src/symbols/jit-map.h"

typedef struct _KpPerfJitMaps KpPerfJitMaps;

/* The arguments must outlive it. @symfs: "" for none. @profile is told why a file isn't used. */
KpPerfJitMaps *kp_perf_jit_maps_new (const KpPerfData *file, const KpPerfHeader *header,
                                     const char *symfs, KpProfile *profile);
void kp_perf_jit_maps_free (KpPerfJitMaps *self);

/* @started_ns: when the process began, on perf's clock; 0 if that was before the recording.
 * Returns: (transfer none) (nullable): valid while @self lives. */
const KpJitMap *kp_perf_jit_maps_find (KpPerfJitMaps *self, guint32 pid, guint64 started_ns);
