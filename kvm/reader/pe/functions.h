/* Finds the function that a place in a PE module is in.
 *
 * Most functions aren't exported, so the nearest export proves nothing. The unwind table has the
 * bounds of each 64-bit function that uses the stack. Any other function has its export's name only
 * as far as its code runs straight on from there. */
#pragma once

#include "kvm/reader/pe/module.h"

/* @section: the one that holds @rva. @name: (out) (transfer full) (nullable).
 * Returns: where the function starts or, if nothing tells, where its piece of code does. */
guint32 kp_pe_find_function (const KpPeModule *module, KpPeRange section, guint32 rva, char **name);
