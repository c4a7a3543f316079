/* Tells a profile what its perf.data counted, and what could not be read. */
#pragma once

#include "src/perfdata/events.h"
#include "src/perfdata/file.h"
#include "src/profile/profile.h"

typedef struct {
  guint64 n_samples[KP_PERF_MAX_EVENTS];
  guint64 n_lost_records;
  guint64 n_lost_samples;
  guint n_unchecked_files;
  KpPerfDamage damage;
} KpPerfTally;

/* Fails if no event is called @wanted_event. */
gboolean kp_perf_summarise (KpProfile *profile, const KpPerfHeader *header,
                            const char *wanted_event, const KpPerfTally *tally, GError **error);
