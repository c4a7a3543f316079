/* How the time in a guest's code divides among its modules: its kernel, its drivers, its programs
 * and their libraries. Idle time is left out. */
#pragma once

#include "src/analysis/hotspots.h"

typedef struct {
  const KpFunction *hottest; /* It also gives the module's layer, and its name if it has one. */
  KpAmount hottest_self;
  KpAmount self;
} KpModuleShare;

/* The code of each layer that is in no module has one row.
 * Returns: (transfer full): KpModuleShare, heaviest first. */
GArray *kp_modules_measure (const KpSelection *selection);

/* Whether most of the time in modules is in PE files. Such a guest has few names of functions, so
 * its modules tell the most. */
gboolean kp_modules_are_pe (const GArray *shares);
