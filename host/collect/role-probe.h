/* Finds the roles of threads that QEMU left unnamed, by looking at their stacks. */
#pragma once

#include "host/qemu/threads.h"
#include "host/unwinder/user-stacks.h"

/* Looks at those that are asleep, and samples the others for a moment where that is allowed.
 * Returns: (transfer full): the threads of @pid, as well known as they can be. */
KpThreads *kp_role_probe (KpUnwinders *unwinders, pid_t pid);
