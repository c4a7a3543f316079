/* Reads the compressed symbol table, kallsyms, that a kernel keeps among its constants.
 *
 * The tables are recognised by their shape, which works on every kernel: those before Linux 6.0
 * don't say where they are, and later ones say it only in VMCOREINFO, which may be anywhere in RAM.
 * A place here is a physical address in a guest's RAM, or an offset in a kernel's file. */
#pragma once

#include "src/base/cursor.h"

/* Every table of tokens holds the digits, each standing for itself. */
#define KP_SYMBOL_TABLES_SIGNATURE "0\0001\0002\0003\0004\0005\0006\0007\0008\0009"

#define KP_SYMBOL_TABLES_MAX_SYMBOLS (1024 * 1024)

typedef struct _KpSymbolTables KpSymbolTables;

/* @module is NULL for the kernel itself. Returns: FALSE to stop. */
typedef gboolean (*KpSymbolFunc) (gpointer data, guint64 address, char type, const char *name,
                                  const char *module);

typedef struct {
  /* Returns: whether all the bytes were there. */
  gboolean (*read) (gpointer data, guint64 place, void *buffer, gsize size);
  gpointer data;
  gboolean is_file; /* arm64 fills in the tables' base address only when it boots. */
} KpPlaceReader;

/* Returns: (nullable): the tables around the signature at @signature_place, if they are there. */
KpSymbolTables *kp_symbol_tables_read (const KpPlaceReader *reader, guint64 signature_place);

/* Returns: (nullable): the tables in a kernel's @file. All their addresses may be off by the same
 * distance. */
KpSymbolTables *kp_symbol_tables_search_file (KpCursor file);

void kp_symbol_tables_free (KpSymbolTables *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSymbolTables, kp_symbol_tables_free)

/* From Linux 7.0 the tables give places, and not addresses, until the caller has moved them. */
gboolean kp_symbol_tables_give_places (const KpSymbolTables *self);
void kp_symbol_tables_move (KpSymbolTables *self, guint64 distance);

gboolean kp_symbol_tables_find (const KpSymbolTables *self, const char *name, guint64 *address);

/* Returns: whether it came to the end. */
gboolean kp_symbol_tables_foreach (const KpSymbolTables *self, KpSymbolFunc func, gpointer data);
