/* A live process's code, for testing the unwinders with no confined process in between. */
#pragma once

#include <sys/types.h>

#include "src/unwind/address-space.h"

/* Returns: (transfer full): what @pid has mapped now. */
KpAddressSpace *process_load_space (pid_t pid);
