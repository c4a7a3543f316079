/* Regions by address. A later one hides whatever it overlaps, as with mmap(). */
#pragma once

#include "src/base/maps.h"

typedef struct _KpRegionMap KpRegionMap;

KpRegionMap *kp_region_map_new (void);
KpRegionMap *kp_region_map_copy (const KpRegionMap *source);
void kp_region_map_free (KpRegionMap *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpRegionMap, kp_region_map_free)

guint kp_region_map_count (const KpRegionMap *self);

/* Copies @region, but not its strings. Returns: whether it hides anything. */
gboolean kp_region_map_add (KpRegionMap *self, const KpRegion *region);
void kp_region_map_remove_all (KpRegionMap *self);

/* Returns: (transfer none) (nullable): as it was added, even if parts of it are hidden now; valid
 * until @self changes. */
const KpRegion *kp_region_map_find (const KpRegionMap *self, guint64 address);
