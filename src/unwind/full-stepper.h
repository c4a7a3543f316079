/* Steps from a frame to its caller on any architecture, following every register and expression
 * through libdw. It stands in for libunwind, which is built for one architecture only, and finds
 * tables only by their index. */
#pragma once

#include "src/unwind/code-file.h"
#include "src/unwind/stack-end.h"

/* @site: where @regs are; it must have a rule.
 * Returns: KP_STACK_WHOLE if @regs are now the caller's, or else why not. */
KpStackEnd kp_full_step (const KpArch *arch, const KpCodeSite *site, KpRegs *regs,
                         KpReadWord read_word, gpointer memory);
