/* For one load, recorded under two settings: what was set differently, and which run was better. */
#pragma once

#include "src/analysis/diff.h"
#include "src/analysis/disks.h"

typedef struct {
  char *name;         /* Such as "vda cache". */
  const char *before; /* (nullable), as is the next. */
  const char *after;
} KpSettingChange;

typedef enum {
  KP_TUNED_RATE,
  KP_TUNED_THROUGHPUT,
  KP_TUNED_LATENCY,
  KP_TUNED_CPU,
  KP_N_TUNED,
} KpTuned;

typedef enum {
  KP_BETTER_NEITHER,
  KP_BETTER_BEFORE,
  KP_BETTER_AFTER,
} KpBetter;

typedef struct {
  const char *disk;
  KpDiskSide side; /* Where both runs' figures were taken. */
  KpMetric names[KP_N_TUNED];
  KpChange changes[KP_N_TUNED]; /* NAN: a mean of nothing, or a noise that isn't measured. */
  KpBetter better;
  char *verdict; /* One sentence, of any bytes. */
} KpDiskTuning;

/* Returns: (transfer full): KpSettingChange. */
GArray *kp_tuning_compare_settings (const KpDiff *diff);

/* Returns: (transfer full): a KpDiskTuning pointer for each disk that either run has used. */
GPtrArray *kp_tuning_compare_disks (const KpDiff *diff);
