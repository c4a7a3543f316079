/* Finds the files that were replaced while perf recorded. perf reads build IDs only at the end, so
 * it lists the successor's for those. */
#pragma once

#include "src/perfdata/file.h"
#include "src/profile/profile.h"

typedef struct _KpPerfReplacements KpPerfReplacements;

KpPerfReplacements *kp_perf_replacements_new (void);
void kp_perf_replacements_free (KpPerfReplacements *self);

/* Takes the mappings, in the order of time. */
void kp_perf_replacements_note (KpPerfReplacements *self, const KpPerfRecord *map);

/* Looks at what is now at each path, on the machine that made the recording. @first_ns and @last_ns
 * are of @data's records. Returns: whether any was replaced. */
gboolean kp_perf_replacements_judge (KpPerfReplacements *self, guint64 first_ns, guint64 last_ns,
                                     const KpPerfData *data);

gboolean kp_perf_replacements_contain (const KpPerfReplacements *self, const KpPerfRecord *map);

/* Gives @profile a gap that names them, if there are any. */
void kp_perf_replacements_describe (const KpPerfReplacements *self, KpProfile *profile);
