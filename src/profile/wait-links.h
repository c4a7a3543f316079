/* Leads a guest's waits for its disks on to the host's stacks that served them. */
#pragma once

#include "src/profile/profile.h"

/* A request that a task slept on has that task's stack ahead of its link. So a wait with the same
 * stack is shared out among such requests' stacks, for as long as those took. What is left of it
 * was spent on the way there and back, and keeps its own stack. */
void kp_profile_link_guest_waits (KpProfile *profile);
