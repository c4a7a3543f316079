/* The functions of an ELF file, from its own tables, its PLT and its installed debug file.
 * Sizes are honoured: code between two symbols has no name. */
#pragma once

#include "src/symbols/elf-file.h"

typedef struct _KpElfSymbols KpElfSymbols;

/* @file is not needed afterwards. */
KpElfSymbols *kp_elf_symbols_load (const KpElfFile *file);
void kp_elf_symbols_free (KpElfSymbols *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpElfSymbols, kp_elf_symbols_free)

/* Returns: (transfer none) (nullable): the function covering @address; @start is set with it. */
const char *kp_elf_symbols_lookup (const KpElfSymbols *self, guint64 address, guint64 *start);
