#include "src/unwind/region-map.h"

#define N_ADDRESSES 64

/* @inodes: of the region at each address, or 0. */
static void
assert_holds (const KpRegionMap *map, const guint64 inodes[N_ADDRESSES])
{
  for (guint64 address = 0; address < N_ADDRESSES; address++) {
    const KpRegion *region = kp_region_map_find (map, address);

    g_assert_cmpuint (region != NULL ? region->inode : 0, ==, inodes[address]);
    g_assert_true (region == NULL || region->start == region->file_offset);
  }
}

/* Empty and backward regions come up too. */
static void
test_later_regions_hide_earlier_ones (void)
{
  g_autoptr (GRand) rand = g_rand_new_with_seed (1);

  for (guint round = 0; round < 200; round++) {
    g_autoptr (KpRegionMap) map = kp_region_map_new ();
    g_autoptr (KpRegionMap) copy = NULL;
    guint64 inodes[N_ADDRESSES] = { 0 };

    for (guint64 inode = 1; inode < 20; inode++) {
      const guint64 start = g_rand_int_range (rand, 0, N_ADDRESSES);
      const KpRegion region = { start, g_rand_int_range (rand, 0, N_ADDRESSES + 1), start, inode };
      gboolean hides_any = FALSE;

      for (guint64 address = region.start; address < region.end; address++) {
        hides_any |= inodes[address] != 0;
        inodes[address] = inode;
      }
      g_assert_cmpint (kp_region_map_add (map, &region), ==, hides_any);
      assert_holds (map, inodes);
    }
    copy = kp_region_map_copy (map);
    kp_region_map_remove_all (map);
    assert_holds (map, (const guint64[N_ADDRESSES]){ 0 });
    assert_holds (copy, inodes);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/region-map/later-hides-earlier", test_later_regions_hide_earlier_ones);
  return g_test_run ();
}
