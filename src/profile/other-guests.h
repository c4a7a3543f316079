/* How a profile holds the code of a guest that isn't Linux. */
#pragma once

#include "src/profile/frame.h"

/* The section of code in a PE module. The path is the module's name, offsets count from its header,
 * and the build ID is its timestamp and its size. */
#define KP_SECTION_PE "(pe)"

/* The leaf of a tick that found the vCPU halted inside its guest. */
#define KP_HALTED_FUNCTION "(halted)"

/* Whether such ticks could be told from work. */
#define KP_FACT_GUEST_HALTS "guest.halts"
#define KP_HALTS_SEEN "seen"

/* A value of KP_FACT_GUEST_SYMBOLS. */
#define KP_SYMBOLS_FROM_PE "pe-headers"

static inline gboolean
kp_frame_is_pe (const KpFrame *self)
{
  return self->kind == KP_FRAME_CODE && self->mapping.path != NULL &&
         g_strcmp0 (self->mapping.section, KP_SECTION_PE) == 0;
}
