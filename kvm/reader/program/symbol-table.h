/* The functions in a partly resident file's .dynsym, .symtab and MiniDebugInfo.
 *
 * A guest that has run for long has dropped some pages of these, and the rest still serve. So a
 * function may go by another of its names. Names are read only when they are asked for. */
#pragma once

#include "kvm/reader/program/dynamic.h"

typedef struct _KpSymbolTable KpSymbolTable;

/* @elf is borrowed. */
KpSymbolTable *kp_symbol_table_load (const KpPagedElf *elf, const KpDynamic *dynamic);
void kp_symbol_table_free (KpSymbolTable *self);

/* Narrows @range to the symbol that covers @address, or else to the gap between two.
 * Returns: whether one covers it. */
gboolean kp_symbol_table_narrow (const KpSymbolTable *self, guint64 address, KpAddressRange *range);

/* Returns: (transfer full) (nullable): the best name of the function at @start, as the file spells
 * it; NULL if none of its names is in memory. */
char *kp_symbol_table_read_name (const KpSymbolTable *self, guint64 start, guint64 *size);

/* The same for the indirect function, such as strlen, whose real code the one at @chooser picks. */
char *kp_symbol_table_read_indirect_name (const KpSymbolTable *self, guint64 chooser);

gsize kp_symbol_table_get_weight (const KpSymbolTable *self);
