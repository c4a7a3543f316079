/* The modules that a running kernel has loaded, kept up to date. */
#pragma once

#include "kvm/reader/linux/module.h"

typedef struct _KpModuleList KpModuleList;

/* @memory is borrowed. @orc_format: (nullable).
 * Returns: (nullable): an empty list, or NULL if this kernel's modules can't be read. */
KpModuleList *kp_module_list_new (KpMemory *memory, const KpKernelTypes *types,
                                  const KpKallsyms *symbols, const KpOrcFormat *orc_format);
void kp_module_list_free (KpModuleList *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpModuleList, kp_module_list_free)

/* A quick test for whether a module has been loaded since the last update. */
gboolean kp_module_list_is_stale (KpModuleList *self);

/* Returns: whether anything changed, which ends the life of the modules that have gone. */
gboolean kp_module_list_update (KpModuleList *self);

/* Returns: (transfer none) (nullable): the module whose code covers @gva. */
const KpModule *kp_module_list_find (const KpModuleList *self, guint64 gva);

/* Returns: the address of a module's function, or 0. */
guint64 kp_module_list_find_symbol (const KpModuleList *self, const char *name);

gboolean kp_module_list_foreach_symbol (KpModuleList *self, KpSymbolFunc func, gpointer data);
