/* Shared libraries that a host may lack. kvmprof starts without them, and loads the host's own copy
 * when it first needs one. */
#pragma once

#include <glib.h>

/* Given to a list of a library's functions, these make a table of pointers and its names. */
#define KP_LIBRARY_POINTER(function) __typeof__ (function) *(function);
#define KP_LIBRARY_NAME(function) #function,

/* Fills @table with a pointer for each of @names, which end with NULL. The library stays loaded. */
gboolean kp_library_load (const char *soname, const char *const *names, gpointer table,
                          GError **error);
