/* Makes up a recording of a busy VM, of any length, whose figures add up. */
#pragma once

#include "src/profile/sink.h"

typedef struct {
  guint seconds;
  guint n_vcpus;
  guint n_stacks;  /* That each vCPU draws its ticks from, a few of them far more often. */
  guint n_workers; /* That start, and end, in each second. */
} LongProfile;

gboolean long_profile_write (const LongProfile *shape, KpSink sink, GError **error);
