/* Loads the symbols of the kernel that kvmprof runs on, in the background. */
#pragma once

#include "src/symbols/kallsyms.h"

typedef struct _KpHostKernel KpHostKernel;

/* @path: (nullable): a copy of /proc/kallsyms to use in its place, which must outlive the result.
 */
KpHostKernel *kp_host_kernel_load (const char *path);

gboolean kp_host_kernel_is_loaded (const KpHostKernel *self);

/* Waits, and frees @self. Fails with KP_ERROR_PERMISSION if the addresses are hidden. */
KpKallsyms *kp_host_kernel_finish (KpHostKernel *self, GError **error);
