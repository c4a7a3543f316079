/* The threads and processes of a perf.data, as its records tell of them. */
#pragma once

#include "src/perfdata/binaries.h"
#include "src/perfdata/jit-maps.h"
#include "src/perfdata/replacements.h"
#include "src/unwind/user-unwinder.h"

typedef struct _KpPerfTasks KpPerfTasks;

typedef struct {
  KpAddressSpace *space;
  KpUserUnwinder *unwinder;
} KpPerfCode;

/* The arguments must outlive it. */
KpPerfTasks *kp_perf_tasks_new (const KpArch *arch, KpPerfBinaries *binaries,
                                KpPerfJitMaps *jit_maps, KpPerfReplacements *replacements,
                                KpProfile *profile);
void kp_perf_tasks_free (KpPerfTasks *self);

/* Takes forks, exits, names and user mappings, in the order of time. */
void kp_perf_tasks_note (KpPerfTasks *self, const KpPerfRecord *record);

/* Once this fails, @self must be given no more records. */
gboolean kp_perf_tasks_check_limits (const KpPerfTasks *self, GError **error);

/* Returns: the id in the profile of @sample's thread, adding it if need be. */
guint32 kp_perf_tasks_get_thread_id (KpPerfTasks *self, const KpPerfRecord *sample);

/* Returns: (transfer none): valid until the next record is noted. */
KpPerfCode kp_perf_tasks_get_code (KpPerfTasks *self, guint32 pid);
