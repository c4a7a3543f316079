/* Turns an address in a guest into a PE module and a function. It needs none of the system's own
 * lists, whose layouts change: a module's header is the first one below its code. */
#pragma once

#include "kvm/reader/x86/memory.h"
#include "src/profile/frame.h"

typedef struct _KpPeLocator KpPeLocator;

/* Addresses are those of the page tables that @memory has at each call. It must outlive this. */
KpPeLocator *kp_pe_locator_new (const KpMachine *machine, KpMemory *memory);
void kp_pe_locator_free (KpPeLocator *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPeLocator, kp_pe_locator_free)

/* Fills in @frame, whose layer must be set, and whose strings then hold until the next call. Fails
 * if no module has code at @gva. @is_program: (out): whether the module is no library. */
gboolean kp_pe_locator_locate (KpPeLocator *self, guint64 gva, KpFrame *frame,
                               gboolean *is_program);
