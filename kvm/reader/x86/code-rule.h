/* Derives an unwind rule from the code itself, where no ORC table gives one.
 *
 * Frame pointers hold only between a function's prologue and its epilogue, and assembly often has
 * none. Trusting RBP anywhere else would silently drop the caller. */
#pragma once

#include "kvm/reader/x86/code.h"

/* Returns: the rule for code that was interrupted at @gva. One based on RBP means that the frame
 * pointer holds. */
KpKernelRule kp_code_derive_rule (KpCode *code, guint64 gva);

/* Returns: how far below its frame pointer @function's prologue leaves RSP, or -1. */
gint32 kp_code_measure_frame (KpCode *code, KpFunction function);
