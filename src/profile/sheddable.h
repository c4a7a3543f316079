/* What a recording can thin out to keep within its overhead, in the order in which it does. */
#pragma once

typedef enum {
  KP_SHED_WAIT_STACKS,
  KP_SHED_WAITS, /* The timing of short ones by their place. A thread's states stay exact. */
  KP_SHED_EXITS,
  KP_SHED_TICKS,
  KP_N_SHEDDABLES,
} KpSheddable;

/* Returns: its label in the profile. */
static inline const char *
kp_sheddable_id (KpSheddable detail)
{
  static const char *const ids[KP_N_SHEDDABLES] = { "wait-stacks", "waits", "exits", "samples" };

  return ids[detail];
}
