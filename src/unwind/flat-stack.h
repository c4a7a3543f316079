/* The stack of a sample of which only the address is known. */
#pragma once

#include "src/profile/frame.h"

/* perf's own flag for guest user mode is wrong on Linux 6.1, so the address decides. */
static inline gboolean
kp_gva_is_kernel (guint64 gva)
{
  return gva >> 63 != 0;
}

/* Appends it to @frames, an array of KpFrame, with no names. */
void kp_flat_stack_append (GArray *frames, guint64 ip_gva);

/* The same, for a frame that is known to be in the guest's kernel. */
void kp_flat_stack_append_in_kernel (GArray *frames, KpFrame leaf);
