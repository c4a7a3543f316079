/* Lets the reader run the scans that it shares with BPF. */
#pragma once

#include "kvm/reader/x86/memory.h"

typedef KpMemory KpPeeker;

static inline guint64
kp_peek (KpMemory *memory, guint64 gva)
{
  return kp_memory_read_number (memory, gva, sizeof gva);
}

#include "kvm/wire/mapping-scan.h"
#include "kvm/wire/queue-scan.h"
