/* The functions in a partly resident file's .dynsym, .symtab and MiniDebugInfo.
 *
 * A table is used only if all its entries are in memory, since a missing one could be the better
 * name of any function. Names are read only when they are asked for. */
#pragma once

#include "kvm/reader/program/dynamic.h"

typedef struct _KpSymbolTable KpSymbolTable;

/* @image is borrowed. */
KpSymbolTable *kp_symbol_table_load (const KpImage *image, const KpDynamic *dynamic);
void kp_symbol_table_free (KpSymbolTable *self);

/* Narrows @range to the symbol that covers @address, or else to the gap between two.
 * Returns: whether one covers it. */
gboolean kp_symbol_table_narrow (const KpSymbolTable *self, guint64 address, KpAddressRange *range);

/* Returns: (transfer full) (nullable): the best name of the function at @start, as the file spells
 * it; NULL unless all its names are in memory. */
char *kp_symbol_table_read_name (const KpSymbolTable *self, guint64 start, guint64 *size);

gsize kp_symbol_table_get_weight (const KpSymbolTable *self);
