/* Tells a profile what its perf.data counted, and what could not be read. */
#pragma once

#include "src/perfdata/events.h"
#include "src/perfdata/file.h"
#include "src/profile/profile.h"

typedef struct {
  guint64 n_samples[KP_PERF_MAX_EVENTS];
  guint64 n_lost_records;
  guint64 n_lost_samples;
  guint64 n_throttles;
  gboolean has_cut_maps; /* perf gave up listing a process's mappings. */
  gboolean has_jitdump;
  gboolean has_injected_code; /* As perf inject --jit makes of a jitdump. */
  guint n_unchecked_files;
  KpPerfDamage damage;
} KpPerfTally;

void kp_perf_tally_note (KpPerfTally *self, const KpPerfEvent *event, const KpPerfRecord *record);

/* Fails if no event is called @wanted_event, or if that one has nothing that can be shown. */
gboolean kp_perf_summarise (KpProfile *profile, const KpPerfHeader *header,
                            const char *wanted_event, const KpPerfTally *tally, GError **error);
