/* For test builds of the guest reader. Such a build stays
 * unconfined, so that it can write to the file `notes` in its working directory. */
#pragma once

#include <glib.h>

void notes_append (const void *data, gsize size);

/* Declares the linker's two names for a wrapped function, as real_NAME and wrap_NAME. */
#define DECLARE_WRAPPED(name)                                                                      \
  __typeof__ (name) real_##name __asm__("__real_" #name);                                          \
  __typeof__ (name) wrap_##name __asm__("__wrap_" #name)
