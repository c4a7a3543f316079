#include "src/unwind/region-map.h"

#include "src/base/compare.h"
#include "src/base/tree.h"

/* A stretch of a region that nothing hides. */
typedef struct {
  guint64 end;
  guint64 start;
  KpRegion region;
} Piece;

struct _KpRegionMap {
  GTree *pieces; /* By end; none overlap. */
};

KpRegionMap *
kp_region_map_new (void)
{
  KpRegionMap *self = g_new (KpRegionMap, 1);

  self->pieces = g_tree_new_full (kp_compare_u64_keys, NULL, g_free, NULL);
  return self;
}

static void
add_piece (KpRegionMap *self, const KpRegion *region, guint64 start, guint64 end)
{
  Piece *piece;

  if (start >= end)
    return;
  piece = g_new (Piece, 1);
  *piece = (Piece){ end, start, *region };
  g_tree_insert (self->pieces, piece, piece);
}

KpRegionMap *
kp_region_map_copy (const KpRegionMap *source)
{
  KpRegionMap *self = kp_region_map_new ();

  for (GTreeNode *node = g_tree_node_first (source->pieces); node != NULL;
       node = g_tree_node_next (node)) {
    const Piece *piece = g_tree_node_value (node);

    add_piece (self, &piece->region, piece->start, piece->end);
  }
  return self;
}

void
kp_region_map_free (KpRegionMap *self)
{
  if (self == NULL)
    return;
  g_tree_unref (self->pieces);
  g_free (self);
}

guint
kp_region_map_count (const KpRegionMap *self)
{
  return g_tree_nnodes (self->pieces);
}

static const Piece *
find_first_overlap (const KpRegionMap *self, guint64 start, guint64 end)
{
  GTreeNode *node = g_tree_upper_bound (self->pieces, &start);
  const Piece *piece = node != NULL ? g_tree_node_value (node) : NULL;

  return piece != NULL && start < end && piece->start < end ? piece : NULL;
}

gboolean
kp_region_map_add (KpRegionMap *self, const KpRegion *region)
{
  gboolean hides_any = FALSE;
  const Piece *overlap;

  while ((overlap = find_first_overlap (self, region->start, region->end)) != NULL) {
    const Piece old = *overlap;

    g_tree_remove (self->pieces, &old.end);
    add_piece (self, &old.region, old.start, region->start);
    add_piece (self, &old.region, region->end, old.end);
    hides_any = TRUE;
  }
  add_piece (self, region, region->start, region->end);
  return hides_any;
}

void
kp_region_map_remove_all (KpRegionMap *self)
{
  kp_tree_remove_all (self->pieces);
}

const KpRegion *
kp_region_map_find (const KpRegionMap *self, guint64 address)
{
  const Piece *piece = find_first_overlap (self, address, address + 1);

  return piece != NULL ? &piece->region : NULL;
}
