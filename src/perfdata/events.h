/* Which of a perf.data's events make up a profile. Those of different kinds can't be added. */
#pragma once

#include "src/perfdata/header.h"
#include "src/profile/frame.h"

/* Whether its periods are nanoseconds. */
gboolean kp_perf_event_is_clock (const KpPerfEvent *self);

/* Whether it is the event of perf record --off-cpu, whose samples are sums of time asleep. */
gboolean kp_perf_event_is_off_cpu (const KpPerfEvent *self);

/* Whether @other counts what @self does, on other CPUs or in other modes; or is @self.
 * @name: (nullable): what the user chose @self by. It has to fit @other too. */
gboolean kp_perf_event_adds_to (const KpPerfEvent *self, const KpPerfEvent *other,
                                const char *name);

/* Returns: (transfer full): "cycles", for "cycles:u" or "cpu_core/cycles/". */
char *kp_perf_event_get_bare_name (const KpPerfEvent *self);

/* Whether it was told to take no samples in @layer. */
gboolean kp_perf_event_excludes (const KpPerfEvent *self, KpLayer layer);

/* "cycles" stands for "cycles:ppp" and "cpu_core/cycles/" too, and NULL for any event.
 * @n_samples: (nullable): of each event, where that is known by now.
 * Returns: (transfer none) (nullable): the first that is called @name, and has samples if any has.
 */
const KpPerfEvent *kp_perf_events_choose (const KpPerfHeader *header, const char *name,
                                          const guint64 *n_samples);

/* Whether @name (nullable) could choose an event that is called @event_name. */
gboolean kp_perf_event_name_fits (const char *event_name, const char *name);
