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
