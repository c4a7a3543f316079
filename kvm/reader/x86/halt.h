/* Tells a vCPU that is halted inside its guest, as one may be if its halts cause no exit. */
#pragma once

#include "kvm/reader/x86/memory.h"

/* Whether the instruction before @ip_gva is HLT, MWAIT or MWAITX. */
gboolean kp_x86_follows_halt (KpMemory *memory, guint64 ip_gva);
