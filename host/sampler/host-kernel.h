/* The symbols of the kernel that kvmprof runs on. */
#pragma once

#include "src/symbols/kallsyms.h"

/* @path: (nullable): a copy of /proc/kallsyms to use in its place.
 * Fails with KP_ERROR_PERMISSION if the addresses are hidden. */
KpKallsyms *kp_host_kernel_load_symbols (const char *path, GError **error);
