/* Compares what the self-test's VM did with what its profile says, as reports would read it. */
#pragma once

#include "host/self-test/work.h"

typedef struct {
  const char *id;
  const char *title;
  guint64 expected;
  guint leeway_percent; /* How far off the measure may be. */
  gboolean is_measured;
  guint64 measured;
  char *clue; /* (nullable): a sentence on what is wrong, with no full stop. */
} KpGrade;

/* Returns: (transfer full): a KpGrade for each thing that is checked. */
GArray *kp_grades_measure (const KpKnownWork *work);

gboolean kp_grade_passes (const KpGrade *self);
guint kp_grades_count_failed (const GArray *grades);
