/* Derives a rule by following the code forwards to a return. That needs no function's start, but
 * can be misled by a call that never returns, so it takes the way with the fewest calls. */
#pragma once

#include "kvm/reader/program/instructions.h"

typedef enum {
  KP_WAY_NONE,
  KP_WAY_BY_POINTER, /* Only to a jump through a pointer, which may stay within the function. */
  KP_WAY_PAST_CALLS,
  KP_WAY_CERTAIN,
} KpWayOut;

/* @end: where the function ends, or 0. @is_after_call: @address is a return address. */
KpWayOut kp_find_way_out (KpInstructions *code, guint64 address, guint64 end,
                          gboolean is_after_call, KpFrameRule *rule);
