/* Reads the compressed symbol table, kallsyms, that a kernel keeps among its constants.
 *
 * The tables are recognised by their shape, which works on every kernel: those before Linux 6.0
 * don't say where they are, and later ones say it only in VMCOREINFO, which may be anywhere in RAM.
 */
#pragma once

#include "kvm/reader/x86/memory.h"

/* Every table of tokens holds the digits, each standing for itself. */
#define KP_SYMBOL_TABLES_SIGNATURE "0\0001\0002\0003\0004\0005\0006\0007\0008\0009"

#define KP_SYMBOL_TABLES_MAX_SYMBOLS (1024 * 1024)

typedef struct _KpSymbolTables KpSymbolTables;

/* @module is NULL for the kernel itself. Returns: FALSE to stop. */
typedef gboolean (*KpSymbolFunc) (gpointer data, guint64 gva, char type, const char *name,
                                  const char *module);

/* Returns: (nullable): the tables around the signature at @signature_gpa, if they are there. */
KpSymbolTables *kp_symbol_tables_read (KpMemory *memory, guint64 signature_gpa);
void kp_symbol_tables_free (KpSymbolTables *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSymbolTables, kp_symbol_tables_free)

/* Returns: whether it came to the end. */
gboolean kp_symbol_tables_foreach (const KpSymbolTables *self, KpSymbolFunc func, gpointer data);
