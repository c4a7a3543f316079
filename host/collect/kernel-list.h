/* Checks a symbol list that the user gave against the kernel that is running. */
#pragma once

#include "src/symbols/kallsyms.h"

/* Moves @symbols, which were read from @path, to where the running kernel lies. That works even
 * where the kernel hides its addresses. Returns: FALSE if they are another kernel's. */
gboolean kp_kernel_list_fit (KpKallsyms *symbols, const char *path);
