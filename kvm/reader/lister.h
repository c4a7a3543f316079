/* Lists all of a guest's threads once, for ps. */
#pragma once

#include "kvm/reader/task-stacker.h"

/* Queues a message for each. Unless the stacker unwinds programs, only a process's first thread
 * has frames. The layout must have the accounts.
 * Returns: whether all could be found and read. */
gboolean kp_lister_tell (const KpTaskStacker *stacker, KpLink *link);
