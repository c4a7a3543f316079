/* The kernel that people have in /boot. It is compressed and stripped, but it still holds kallsyms,
 * the table from which a running kernel names its own code. Errors here are clauses about "it". */
#pragma once

#include "src/symbols/elf-file.h"

/* Returns: (transfer full): the kernel in a vmlinuz of x86-64 or arm64, as a stripped ELF file.
 * Any other @file is only decompressed. */
GBytes *kp_vmlinuz_unpack (GBytes *file, GError **error);

/* Returns: (transfer full) (nullable): a copy of @stripped with a symbol table made from its
 * kallsyms, or NULL if it has none. */
KpElfFile *kp_vmlinuz_restore_symbols (const KpElfFile *stripped);
