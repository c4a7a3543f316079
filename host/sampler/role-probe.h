/* Finds the roles of threads that QEMU left unnamed, by looking at their stacks. */
#pragma once

#include "host/sampler/host-stacks.h"

/* Looks at those that are asleep. Returns: whether any that it couldn't tell was running. */
gboolean kp_role_probe_sleepers (KpHostStacks *host);

/* Also samples the running ones for a moment, where that is allowed.
 * Returns: (transfer full): whose threads are then as well known as they can be. */
KpHostStacks *kp_role_probe (pid_t pid, const KpArch *arch);
