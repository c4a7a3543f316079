/* One loaded module, read from its struct module: its code's place, symbols and ORC table. */
#pragma once

#include "kvm/reader/linux/types.h"
#include "kvm/reader/x86/memory.h"
#include "src/symbols/kallsyms.h"
#include "src/symbols/symbol-tables.h"
#include "src/unwind/orc.h"

/* Where this kernel keeps things in a struct module. */
typedef struct _KpModuleShape KpModuleShape;

/* Returns: (transfer full) (nullable): NULL if the kernel has no modules. Free with g_free(). */
KpModuleShape *kp_module_shape_new (const KpKernelTypes *types);

/* A module is known by the address of its link in the kernel's list.
 * Returns: a number that differs once another module, or other code, has taken this one's place. */
guint64 kp_module_read_fingerprint (const KpModuleShape *shape, KpMemory *memory, guint64 link_gva);

/* Returns: whether it came to the end. */
gboolean kp_module_foreach_symbol (const KpModuleShape *shape, KpMemory *memory, guint64 link_gva,
                                   KpSymbolFunc func, gpointer data);

typedef struct {
  guint64 start_gva;
  guint64 size;
} KpCodeRange;

typedef struct {
  guint64 fingerprint;
  KpCodeRange text;
  KpCodeRange init_text; /* Empty once the module has started. */
  KpKallsyms *symbols;
  guint n_symbols;
  KpOrcTable *orc; /* (nullable) */
} KpModule;

/* @orc_format: (nullable): NULL if the kernel uses frame pointers.
 * Returns: (nullable): NULL if it can't be read, as while it is being loaded or removed. */
KpModule *kp_module_read (const KpModuleShape *shape, KpMemory *memory, guint64 link_gva,
                          const KpOrcFormat *orc_format);
void kp_module_free (KpModule *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpModule, kp_module_free)

static inline gboolean
kp_code_range_contains (KpCodeRange range, guint64 gva)
{
  return gva - range.start_gva < range.size;
}
