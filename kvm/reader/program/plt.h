/* Knows a PLT entry by its code and its relocation, since section headers are seldom in memory. */
#pragma once

#include "kvm/reader/program/symbol-table.h"

typedef struct _KpPlt KpPlt;

/* All are borrowed. Relocations are read when first needed. */
KpPlt *kp_plt_new (const KpPagedElf *elf, const KpDynamic *dynamic, const KpSymbolTable *symbols);
void kp_plt_free (KpPlt *self);

/* Returns: (transfer full) (nullable): what the @entry that covers @address leads to. */
char *kp_plt_find_import (KpPlt *self, guint64 address, KpAddressRange *entry);

gsize kp_plt_get_weight (const KpPlt *self);
