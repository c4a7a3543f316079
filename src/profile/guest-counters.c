#include "src/profile/guest-counters.h"

#include "src/profile/tallies.h"

#define DESCRIBE(name, id, unit, is_level) { id, unit, is_level },

const KpCounterKind kp_guest_counter_kinds[KP_N_GUEST_COUNTERS] = { KP_GUEST_COUNTERS (DESCRIBE) };

const char *const kp_noted_tallies[KP_N_NOTED_KINDS] = { KP_TALLY_GUEST_HOLDER,
                                                         KP_TALLY_GUEST_LOCKUP,
                                                         KP_TALLY_GUEST_PANIC };

KpGuestCounter
kp_guest_counter_find (const char *id)
{
  KpGuestCounter counter = 0;

  while (counter < KP_N_GUEST_COUNTERS && !g_str_equal (kp_guest_counter_kinds[counter].id, id))
    counter++;
  return counter;
}

gboolean
kp_tally_is_level (const char *name, const char *label)
{
  if (g_str_equal (name, KP_TALLY_GUEST_COUNTER)) {
    const KpGuestCounter counter = kp_guest_counter_find (label);

    return counter < KP_N_GUEST_COUNTERS && kp_guest_counter_kinds[counter].is_level;
  }
  for (KpNotedKind kind = 0; kind < KP_N_NOTED_KINDS; kind++)
    if (g_str_equal (name, kp_noted_tallies[kind]))
      return TRUE;
  return g_str_equal (name, KP_TALLY_GUEST_MEMORY_LIMIT);
}
