/* Finds the running kernel's image in a guest's RAM, without scanning the RAM. */
#pragma once

#include "kvm/reader/linux/symbol-tables.h"
#include "src/symbols/kallsyms.h"

typedef struct {
  KpSymbolTables *tables;
  KpKallsyms *symbols;
} KpKernelImage;

/* Accepts only the kernel that @marks describe, so neither the remains of an earlier boot nor a
 * copy in a file's pages will do. Gives @memory the kernel's page tables, unless the kernel lists
 * no variables, as one built without CONFIG_KALLSYMS_ALL doesn't. Errors are clauses. */
gboolean kp_kernel_image_find (KpMemory *memory, const KpBootMarks *marks, KpKernelImage *image,
                               GError **error);
void kp_kernel_image_clear (KpKernelImage *image);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpKernelImage, kp_kernel_image_clear)

/* A KpSymbolFunc that adds to a KpKallsyms. */
gboolean kp_kernel_image_add_symbol (gpointer kallsyms, guint64 gva, char type, const char *name,
                                     const char *module);
