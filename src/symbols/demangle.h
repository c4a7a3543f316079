/* C++ and Rust names, as their authors wrote them. */
#pragma once

#include <glib.h>

/* Leaves out parameters and hashes. Returns: (transfer full) (nullable): NULL if @name isn't
 * mangled, or if it or the result is longer than any real name. */
char *kp_demangle (const char *name);
