/* Finds the running kernel's binary in a guest's RAM, without scanning the RAM. */
#pragma once

#include "kvm/reader/x86/memory.h"
#include "src/symbols/kallsyms.h"
#include "src/symbols/symbol-tables.h"

typedef struct {
  KpSymbolTables *tables;
  KpKallsyms *symbols;
} KpKernelBinary;

/* Accepts only the kernel that @marks describe, so neither the remains of an earlier boot nor a
 * copy in a file's pages will do. Gives @memory the kernel's page tables, unless the kernel lists
 * no variables, as one built without CONFIG_KALLSYMS_ALL doesn't. Errors are clauses. */
gboolean kp_kernel_binary_find (KpMemory *memory, const KpBootMarks *marks, KpKernelBinary *binary,
                                GError **error);
void kp_kernel_binary_clear (KpKernelBinary *binary);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpKernelBinary, kp_kernel_binary_clear)

/* A KpSymbolFunc that adds to a KpKallsyms. */
gboolean kp_kernel_binary_add_symbol (gpointer kallsyms, guint64 gva, char type, const char *name,
                                      const char *module);
