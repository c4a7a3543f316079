/* The code that one process has mapped. Files are opened when first needed, and each address is
 * worked out once. */
#pragma once

#include "src/base/maps.h"
#include "src/symbols/jit-map.h"
#include "src/unwind/code-file.h"

typedef struct _KpAddressSpace KpAddressSpace;

/* Returns: (transfer full) (nullable): the very file that @region maps. */
typedef KpCodeFile *(*KpOpenRegion) (gpointer data, const KpRegion *region);

KpAddressSpace *kp_address_space_new (const KpArch *arch, KpOpenRegion open_region, gpointer data);

/* Returns: a copy of @parent's regions. The two share their open files. */
KpAddressSpace *kp_address_space_fork (const KpAddressSpace *parent);

void kp_address_space_free (KpAddressSpace *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAddressSpace, kp_address_space_free)

const KpArch *kp_address_space_get_arch (const KpAddressSpace *self);

guint kp_address_space_count_regions (const KpAddressSpace *self);

/* Copies @region, which hides whatever it overlaps. */
void kp_address_space_map (KpAddressSpace *self, const KpRegion *region);
void kp_address_space_unmap_all (KpAddressSpace *self);

/* Names generated code by @map, which must outlive @self. Call it again when @map has grown. A fork
 * doesn't inherit it. */
void kp_address_space_set_jit_map (KpAddressSpace *self, const KpJitMap *map);

/* Returns: a number that changes whenever an earlier lookup may have gone stale. */
guint kp_address_space_get_generation (const KpAddressSpace *self);

/* @pc: a return address if @is_caller.
 * Returns: (transfer none) (nullable): valid until the next call; its strings, while @self lives.
 */
const KpCodeSite *kp_address_space_lookup (KpAddressSpace *self, guint64 pc, gboolean is_caller);
