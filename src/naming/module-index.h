/* Where the kernel modules of one system lie, by name. */
#pragma once

#include <glib.h>

typedef struct _KpModuleIndex KpModuleIndex;

/* Looks under @root, in the folders of modules and of their debug files. */
KpModuleIndex *kp_module_index_new (const char *root);
void kp_module_index_free (KpModuleIndex *self);

/* Returns: (transfer none) (nullable): paths, of every kernel release, debug files first. */
const GPtrArray *kp_module_index_lookup (const KpModuleIndex *self, const char *name);

/* Returns: (transfer full) (nullable): "kvm_amd", for a @path that ends like "kvm-amd.ko.xz". */
char *kp_module_name_of_file (const char *path);
