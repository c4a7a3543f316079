/* The functions of an ELF file, from its own tables, its PLT, its MiniDebugInfo and its debug file.
 * Sizes are honoured: code between two symbols has no name. */
#pragma once

#include "src/symbols/elf-file.h"

typedef struct _KpElfSymbols KpElfSymbols;

typedef struct {
  const char *name;
  guint64 start;
  guint64 size;
} KpElfFunction;

/* Either may be NULL, and neither is needed afterwards. A module's sections must be placed. */
KpElfSymbols *kp_elf_symbols_load (const KpElfFile *file, const KpElfFile *debug);
void kp_elf_symbols_free (KpElfSymbols *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpElfSymbols, kp_elf_symbols_free)

/* Returns: (transfer none) (nullable): the function covering @address. */
const KpElfFunction *kp_elf_symbols_lookup (const KpElfSymbols *self, guint64 address);
