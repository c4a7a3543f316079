/* What differs between two recordings by more than each varies within itself. */
#pragma once

#include "src/analysis/findings/findings.h"
#include "src/analysis/metrics.h"

typedef struct {
  KpSelection *selection; /* Its functions are matched with the other side's. */
  double doubt;           /* How much more any function may have had, in what was lost. */
  KpFindings *findings;
  GHashTable *metrics;
  GPtrArray *slices; /* The metrics of each of a few equal stretches of time. */
} KpDiffSide;

typedef struct {
  const KpMetric *metric; /* For its names and its unit: that of the greater side. */
  double before;
  double after;
  double before_error; /* Standard errors; infinite if too few slices had a value. */
  double after_error;
} KpChange;

typedef enum {
  KP_FINDING_WENT,
  KP_FINDING_CAME,
  KP_FINDING_STAYED,
} KpFindingFate;

typedef struct {
  KpFindingFate fate;
  const KpFinding *latest;
} KpFindingChange;

typedef struct {
  KpDiffSide before;
  KpDiffSide after;
  KpEventKind view;
  gboolean is_too_short; /* To tell changes from noise. */
  GArray *findings;      /* (nullable): KpFindingChange; NULL if a side got no verdict. */
  /* (nullable): KpChange, largest first; NULL if a side is too short or didn't measure it. */
  GArray *changes[KP_N_TOPICS];
} KpDiff;

/* Both selections must outlive the result. */
KpDiff *kp_diff_new (const KpSelection *before, const KpSelection *after, KpEventKind view);
void kp_diff_free (KpDiff *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpDiff, kp_diff_free)

/* @name needs only its topic, label, measure and unit, and must outlive the result. */
KpChange kp_diff_look_up (const KpDiff *self, const KpMetric *name);

/* Returns: the share of @side's requests to its disk number @disk that the other side made too, for
 * each second; 1 unless both made some. */
double kp_diff_get_common_share (const KpDiff *self, const KpDiffSide *side, guint disk);

/* Whether it is beyond noise, and large enough to matter. */
gboolean kp_change_is_real (const KpChange *self, double doubt);

const char *kp_finding_fate_id (KpFindingFate fate);
